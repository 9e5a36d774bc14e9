# An IBM Cloud load balancer. Its address may sit on a Node with no router, so the
# policy is Cluster, as for the stock router.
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
          service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type: public
      spec:
        externalTrafficPolicy: Cluster
