apiVersion: v2
name: zonerouter
description: A zone-aware router for Ingress, Gateway API and OpenShift Routes
type: application
version: 0.1.0
