# Manifests in an OCI artifact. Push the folder `manifests`, as with `flux push artifact` or `oras push`.
apiVersion: atoll.dev/v1alpha1
kind: Application
metadata:
  name: baseline-limits
spec:
  sources:
    - oci:
        url: oci://registry.example.com/team/limits
        tag: stable
        # secretRef: {name: registry}
  targetNamespace: limited
  placement:
    match: {all: true}
