variable "tenancy_ocid" {
  type = string
}

variable "compartment_ocid" {
  type = string
}

variable "region" {
  type = string
}

variable "name" {
  description = "Starts the name of everything in the stack. Unique in the tenancy."
  type        = string
  default     = "trailfold"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,39}$", var.name))
    error_message = "Use up to 40 lower-case letters, digits and hyphens."
  }
}

variable "image" {
  description = "The pushed image, with its tag, in this region's registry."
  type        = string
}

variable "shape" {
  description = "The processor that the image was built for."
  type        = string
  default     = "GENERIC_X86"

  validation {
    condition     = contains(["GENERIC_X86", "GENERIC_ARM"], var.shape)
    error_message = "Use GENERIC_X86 or GENERIC_ARM."
  }
}

variable "subnet_id" {
  description = "A subnet that reaches the cluster and, through a service gateway, Oracle's services."
  type        = string
}

variable "chunk_bucket" {
  description = "An existing bucket in this compartment that emits object events. Empty makes a new one."
  type        = string
  default     = ""
}

variable "chunk_prefix" {
  description = "The folder of the chunks. Every object under it is applied."
  type        = string
  default     = "chunks/"

  validation {
    condition     = can(regex("^([^,*]*/)?$", var.chunk_prefix))
    error_message = "It must be empty or end in a slash, and hold no comma or asterisk."
  }
}

variable "opensearch_url" {
  description = "One address, or several with commas. Empty leaves it to the settings."
  type        = string
  default     = ""

  validation {
    condition     = can(regex("^(https?://[^@]+)?$", var.opensearch_url))
    error_message = "It must start with https:// or http://, and hold no password."
  }
}

variable "opensearch_username" {
  type    = string
  default = ""
}

variable "opensearch_password_secret_id" {
  description = "An existing Vault secret in this compartment that holds the password."
  type        = string
  default     = ""
}

variable "opensearch_password" {
  description = "Without such a secret, the password. It goes into a new vault, and into Terraform's state."
  type        = string
  default     = ""
  sensitive   = true
}

variable "settings" {
  description = "The text of a trailfold.toml."
  type        = string
  default     = ""
}

variable "other_secret_ids" {
  description = "Secrets in this compartment that the settings refer to."
  type        = list(string)
  default     = []
}

variable "memory_in_mbs" {
  type    = number
  default = 1024

  validation {
    condition     = contains([512, 1024, 2048, 3072], var.memory_in_mbs)
    error_message = "Use 512, 1024, 2048 or 3072."
  }
}

variable "catch_up_calls" {
  description = "The most calls at once for a backlog, lost events and chunks that come late."
  type        = number
  default     = 4
}

variable "alarm_email" {
  type    = string
  default = ""
}

variable "lag_alarm_seconds" {
  type    = number
  default = 900
}

variable "dead_source_seconds" {
  description = "Alarm if no change or heartbeat is younger than this. 0 if there are no heartbeats."
  type        = number
  default     = 900
}
