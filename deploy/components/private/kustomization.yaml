# Keeps the load balancer off the Internet. Each cloud ignores the others' annotations.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Service, name: zonerouter}
    patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: zonerouter
        annotations:
          service.beta.kubernetes.io/aws-load-balancer-internal: "true"
          service.beta.kubernetes.io/azure-load-balancer-internal: "true"
          service.beta.kubernetes.io/openstack-internal-load-balancer: "true"
          service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type: private
          cloud.google.com/load-balancer-type: Internal
