resources: [../base]
images: [{name: registry.example.com/greeter, newTag: "1.4"}]
replicas: [{name: web, count: 2}]
