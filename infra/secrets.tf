locals {
  stores_password = var.opensearch_password_secret_id == "" && nonsensitive(var.opensearch_password != "")
  has_password    = local.stores_password || var.opensearch_password_secret_id != ""
  password_id     = local.stores_password ? oci_vault_secret.password[0].id : var.opensearch_password_secret_id
  secret_ids      = concat(local.has_password ? [local.password_id] : [], var.other_secret_ids)
}

resource "oci_kms_vault" "secrets" {
  count          = local.stores_password ? 1 : 0
  compartment_id = var.compartment_ocid
  display_name   = var.name
  vault_type     = "DEFAULT"
}

resource "oci_kms_key" "secrets" {
  count               = local.stores_password ? 1 : 0
  compartment_id      = var.compartment_ocid
  display_name        = var.name
  management_endpoint = oci_kms_vault.secrets[0].management_endpoint
  protection_mode     = "SOFTWARE"

  key_shape {
    algorithm = "AES"
    length    = 32
  }
}

resource "oci_vault_secret" "password" {
  count          = local.stores_password ? 1 : 0
  compartment_id = var.compartment_ocid
  vault_id       = oci_kms_vault.secrets[0].id
  key_id         = oci_kms_key.secrets[0].id
  secret_name    = "${var.name}-opensearch-password"

  secret_content {
    content_type = "BASE64"
    content      = base64encode(var.opensearch_password)
  }
}
