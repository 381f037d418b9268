terraform {
  required_version = ">= 1.5"

  required_providers {
    oci = {
      source  = "oracle/oci"
      version = "~> 9.0"
    }
  }
}

provider "oci" {
  region = var.region
}

data "oci_identity_region_subscriptions" "tenancy" {
  tenancy_id = var.tenancy_ocid
}

# Groups and policies can be written only in the tenancy's home region.
provider "oci" {
  alias = "home"
  region = one([
    for each in data.oci_identity_region_subscriptions.tenancy.region_subscriptions :
    each.region_name if each.is_home_region
  ])
}
