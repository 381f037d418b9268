data "oci_objectstorage_namespace" "tenancy" {
  compartment_id = var.compartment_ocid
}

locals {
  namespace      = data.oci_objectstorage_namespace.tenancy.namespace
  chunk_bucket   = var.chunk_bucket == "" ? oci_objectstorage_bucket.chunks[0].name : var.chunk_bucket
  state_bucket   = oci_objectstorage_bucket.state.name
  chunk_location = "oci://${local.chunk_bucket}@${local.namespace}/${var.chunk_prefix}"
  state          = "oci://${local.state_bucket}@${local.namespace}"
}

resource "oci_objectstorage_bucket" "chunks" {
  count                 = var.chunk_bucket == "" ? 1 : 0
  compartment_id        = var.compartment_ocid
  namespace             = local.namespace
  name                  = "${var.name}-chunks"
  object_events_enabled = true
}

# It emits no events, so no write of ours starts a call.
resource "oci_objectstorage_bucket" "state" {
  compartment_id        = var.compartment_ocid
  namespace             = local.namespace
  name                  = "${var.name}-state"
  object_events_enabled = false
}

# A function's own configuration holds only 4 KB. The provider takes no empty object.
resource "oci_objectstorage_object" "settings" {
  namespace = local.namespace
  bucket    = local.state_bucket
  object    = "trailfold.toml"
  content   = "${var.settings}\n"
}
