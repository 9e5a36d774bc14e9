# A client that holds a cookie stays with its version, even at the weight 0,
# until that version stops.
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: shop
spec:
  host: localhost
  to: {name: blue, weight: 100}
  alternateBackends:
    - {name: green, weight: 0}
