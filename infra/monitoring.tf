resource "oci_logging_log_group" "trailfold" {
  compartment_id = var.compartment_ocid
  display_name   = var.name
}

resource "oci_logging_log" "calls" {
  log_group_id       = oci_logging_log_group.trailfold.id
  display_name       = "${var.name}-calls"
  log_type           = "SERVICE"
  retention_duration = 30
  is_enabled         = true

  configuration {
    compartment_id = var.compartment_ocid

    source {
      source_type = "OCISERVICE"
      service     = "functions"
      category    = "invoke"
      resource    = oci_functions_application.trailfold.id
    }
  }
}

resource "oci_ons_notification_topic" "alarms" {
  compartment_id = var.compartment_ocid
  name           = "${var.name}-alarms"
}

resource "oci_ons_subscription" "email" {
  count          = var.alarm_email == "" ? 0 : 1
  compartment_id = var.compartment_ocid
  topic_id       = oci_ons_notification_topic.alarms.id
  protocol       = "EMAIL"
  endpoint       = var.alarm_email
}

# docs/runbook.md says what to do about each.
locals {
  ours = "{pipeline = \"${var.name}\"}"

  alarms = {
    lag = {
      query   = "LagSeconds[5m]${local.ours}.max() > ${var.lag_alarm_seconds}"
      minutes = 10
      body    = "Changes are written long after their commit."
    }
    warehouse-lag = {
      query   = "WarehouseLagSeconds[5m]${local.ours}.max() > ${var.lag_alarm_seconds}"
      minutes = 10
      body    = "Staged changes wait long for their merge."
    }
    dead-letters = {
      query   = "DeadLetters[5m]${local.ours}.sum() > 0"
      minutes = 1
      body    = "A row could not be stored. Run trailfold dead-letters."
    }
    waiting-chunks = {
      query   = "LongestWaitSeconds[5m]${local.ours}.max() > ${var.lag_alarm_seconds}"
      minutes = 1
      body    = "A chunk has long been waiting, as when a target is down."
    }
    failing-chunks = {
      query   = "ChunksFailing[5m]${local.ours}.max() > 0"
      minutes = 1
      body    = "A chunk fails each time that it is tried."
    }
    failing-timer = {
      # OCI's own metric, since a tick that cannot read its settings posts none.
      namespace = "oci_faas"
      query     = "FunctionResponseCount[5m]{resourceId = \"${oci_functions_function.merge.id}\", responseType = \"Error\"}.grouping().sum() > 0"
      minutes   = 15
      body      = "Ticks have failed for 15 minutes."
    }
    silent-timer = {
      query   = "GoodTicks[15m]${local.ours}.absent(3d)"
      minutes = 1
      body    = "There has been no tick for 15 minutes."
    }
  }

  source_alarms = {
    stale-source = {
      query   = "SourceAgeSeconds[5m]${local.ours}.min() > ${var.dead_source_seconds}"
      minutes = 15
      body    = "Only old changes and heartbeats arrive."
    }
    dead-source = {
      query   = "SourceAgeSeconds[15m]${local.ours}.absent(3d)"
      minutes = 1
      body    = "Neither changes nor heartbeats arrive."
    }
  }
}

resource "oci_monitoring_alarm" "watch" {
  for_each              = merge(local.alarms, { for name, alarm in local.source_alarms : name => alarm if var.dead_source_seconds > 0 })
  compartment_id        = var.compartment_ocid
  metric_compartment_id = var.compartment_ocid
  display_name          = "${var.name}-${each.key}"
  body                  = each.value.body
  namespace             = lookup(each.value, "namespace", "trailfold")
  query                 = each.value.query
  pending_duration      = "PT${each.value.minutes}M"
  severity              = "CRITICAL"
  destinations          = [oci_ons_notification_topic.alarms.id]
  message_format        = "ONS_OPTIMIZED"
  is_enabled            = true

  repeat_notification_duration = "PT24H"
}
