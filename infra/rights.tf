locals {
  functions_may = "Allow dynamic-group id ${oci_identity_dynamic_group.functions.id} to"
  here          = "in compartment id ${var.compartment_ocid}"
  is_backstop   = "all {request.principal.type = 'resourceschedule', request.principal.id = '${oci_resource_scheduler_schedule.backstop.id}'}"
}

resource "oci_identity_dynamic_group" "functions" {
  provider       = oci.home
  compartment_id = var.tenancy_ocid
  name           = "${var.name}-functions"
  description    = "trailfold's two functions"
  matching_rule  = "ANY {resource.id = '${oci_functions_function.apply.id}', resource.id = '${oci_functions_function.merge.id}'}"
}

resource "oci_identity_policy" "functions" {
  provider       = oci.home
  compartment_id = var.compartment_ocid
  name           = "${var.name}-functions"
  description    = "What trailfold's functions call"

  statements = concat(
    [
      "${local.functions_may} read objects ${local.here} where target.bucket.name = '${local.chunk_bucket}'",
      "${local.functions_may} manage objects ${local.here} where target.bucket.name = '${local.state_bucket}'",
      "${local.functions_may} read fn-function ${local.here} where target.function.id = '${oci_functions_function.apply.id}'",
      "${local.functions_may} use fn-invocation ${local.here} where target.function.id = '${oci_functions_function.apply.id}'",
      "${local.functions_may} use metrics ${local.here} where target.metrics.namespace = 'trailfold'",
    ],
    [
      for id in local.secret_ids :
      "${local.functions_may} read secret-bundles ${local.here} where target.secret.id = '${id}'"
    ],
  )
}

resource "oci_identity_policy" "backstop" {
  provider       = oci.home
  compartment_id = var.compartment_ocid
  name           = "${var.name}-backstop"
  description    = "Lets the hourly schedule call trailfold's merge function"

  # As wide as Oracle's guide to scheduled functions has it, but for this one schedule alone.
  statements = [
    "Allow any-user to manage functions-family ${local.here} where ${local.is_backstop}",
  ]
}
