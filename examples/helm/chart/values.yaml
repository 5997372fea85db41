image: registry.example.com/shop:1.0
replicas: 1
region: nowhere
cache:
  enabled: true
  megabytes: 128
