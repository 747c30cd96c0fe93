// Package api is the vocabulary that the service and the agent side share:
// wire types, resource names and their overlap, errors and the FENCED text.
// It imports no other package of this module.
package api

import _ "embed" // for OpenAPI

// OpenAPI is the description of the HTTP API that the service serves.
//
//go:embed openapi.yaml
var OpenAPI string

// DefaultNamespace is the namespace of a request that names none.
const DefaultNamespace = "default"
