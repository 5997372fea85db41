# A kustomization in Git. Push this folder to a repository of yours, and put its address here.
apiVersion: atoll.dev/v1alpha1
kind: Application
metadata:
  name: greeter
spec:
  sources:
    - git:
        url: https://git.example.com/team/greeter.git
        ref: main
        path: deploy/production
        # secretRef: {name: git}
  targetNamespace: greeter
  placement:
    match: {all: true}
