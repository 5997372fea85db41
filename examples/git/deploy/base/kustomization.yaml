resources: [web.yaml]
configMapGenerator:
  - name: greeting
    literals: [TEXT=hello]
