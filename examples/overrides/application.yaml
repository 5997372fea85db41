# One application that differs by region, and a Secret for each. To see what a cluster gets:
#   atoll render -f examples/fleet.yaml -f examples/overrides --cluster iad-1
apiVersion: atoll.dev/v1alpha1
kind: Application
metadata:
  name: news
spec:
  sources:
    - manifests:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: live}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: cookie-banner}, data: {text: We use cookies.}}
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web}
          spec:
            selector: {matchLabels: {app: web}}
            template:
              metadata: {labels: {app: web}}
              spec:
                containers:
                  - {name: web, image: "registry.example.com/news:3", args: [serve]}
  overrides:
    - match: {all: true}
      target: {kind: ConfigMap, name: settings}
      merge: {data: {region: "${cluster.region}"}}
    - match: {all: true}
      target: {kind: Deployment, name: web}
      jsonPatch: [{op: add, path: /spec/template/spec/containers/0/args/-, value: "--site=${cluster.name}"}]
    - match: {expression: "cluster.region.startsWith('us-')"}
      images: [{name: registry.example.com/*, newName: us.registry.example.com/*}]
    - match: {expression: "!cluster.region.startsWith('eu-')"}
      target: {kind: ConfigMap, name: cookie-banner}
      remove: true
  secrets:
    - {name: "feed-${cluster.region.split('-')[0]}", as: feed}
  targetNamespace: news
  placement:
    match: {all: true}
