# Generated from hub/api by `ATOLL_REGENERATE=1 cargo test -p atoll-api`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: clusters.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Cluster
    plural: clusters
    shortNames:
    - atollcluster
    - atollclusters
    singular: cluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .spec.region
      name: Region
      type: string
    - jsonPath: .spec.zones
      name: Zones
      type: string
    - jsonPath: .status.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .status.agentVersion
      name: Agent
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A workload cluster, and where it is.
        properties:
          spec:
            description: "Where the cluster is. This and the labels attract workloads, so they are the admin's: an agent cannot change them."
            properties:
              capacity:
                description: "For a cluster that grows by itself: its ceiling, which counts instead of what its nodes offer now."
                nullable: true
                properties:
                  cpu:
                    description: Processor cores.
                    maxLength: 40
                    nullable: true
                    x-kubernetes-int-or-string: true
                  memory:
                    description: Bytes of memory.
                    maxLength: 40
                    nullable: true
                    x-kubernetes-int-or-string: true
                  pods:
                    description: A number of pods.
                    maxLength: 40
                    nullable: true
                    x-kubernetes-int-or-string: true
                type: object
                x-kubernetes-validations:
                - message: cpu must be a quantity from 0 to 7Ei, such as 500m or 2Ti
                  rule: "!has(self.cpu) || (isQuantity(string(self.cpu)) && !quantity(string(self.cpu)).isLessThan(quantity('0')) && quantity(string(self.cpu)).isLessThan(quantity('7Ei')))"
                - message: memory must be a quantity from 0 to 7Ei, such as 500m or 2Ti
                  rule: "!has(self.memory) || (isQuantity(string(self.memory)) && !quantity(string(self.memory)).isLessThan(quantity('0')) && quantity(string(self.memory)).isLessThan(quantity('7Ei')))"
                - message: pods must be a quantity from 0 to 7Ei, such as 500m or 2Ti
                  rule: "!has(self.pods) || (isQuantity(string(self.pods)) && !quantity(string(self.pods)).isLessThan(quantity('0')) && quantity(string(self.pods)).isLessThan(quantity('7Ei')))"
              provider:
                description: The cloud or site, such as aws.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
              region:
                description: The region, such as eu-central-1.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
              taints:
                description: They keep away the applications whose policies do not tolerate them.
                items:
                  properties:
                    effect:
                      description: >-
                        NoSchedule keeps new applications and replicas away. NoExecute also moves those
                        that are there.
                      enum:
                      - NoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: What it is about, such as gpu.
                      maxLength: 317
                      minLength: 1
                      type: string
                    value:
                      description: A value for tolerations to compare with.
                      maxLength: 63
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 256
                type: array
              timeZone:
                description: >-
                  The time that rollout windows keep there, by its IANA name, such as
                  Europe/Berlin. Left out, it is UTC.
                maxLength: 63
                nullable: true
                type: string
              vars:
                additionalProperties:
                  maxLength: 16384
                  type: string
                description: Values for expressions to read, as `cluster.vars`.
                maxProperties: 256
                type: object
              zones:
                description: The zones that the cluster has nodes in.
                items:
                  maxLength: 63
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the agent reports. `Ready` says whether it is connected.
            nullable: true
            properties:
              agentVersion:
                description: The version of its agent.
                nullable: true
                type: string
              allocatable:
                description: What those nodes offer.
                nullable: true
                properties:
                  cpu:
                    description: Processor cores.
                    maxLength: 40
                    nullable: true
                    x-kubernetes-int-or-string: true
                  memory:
                    description: Bytes of memory.
                    maxLength: 40
                    nullable: true
                    x-kubernetes-int-or-string: true
                  pods:
                    description: A number of pods.
                    maxLength: 40
                    nullable: true
                    x-kubernetes-int-or-string: true
                type: object
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              free:
                description: That, less what their pods request.
                nullable: true
                properties:
                  cpu:
                    description: Processor cores.
                    maxLength: 40
                    nullable: true
                    x-kubernetes-int-or-string: true
                  memory:
                    description: Bytes of memory.
                    maxLength: 40
                    nullable: true
                    x-kubernetes-int-or-string: true
                  pods:
                    description: A number of pods.
                    maxLength: 40
                    nullable: true
                    x-kubernetes-int-or-string: true
                type: object
              kubernetesVersion:
                description: The version of the cluster's API server.
                nullable: true
                type: string
              nodes:
                description: >-
                  How many nodes can take pods. Like the capacity, it is written only when the
                  capacity has moved by a tenth.
                format: int32
                nullable: true
                type: integer
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
              unclaimed:
                description: "Applications, as NAMESPACE/NAME, that the agent holds and the hub has no record of: the first 50. They keep running."
                items:
                  type: string
                maxItems: 1024
                type: array
            type: object
        required:
        - spec
        title: Cluster
        type: object
        x-kubernetes-validations:
        - message: a Cluster's name has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: jointokens.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: JoinToken
    plural: jointokens
    shortNames:
    - atolltoken
    - atolltokens
    singular: jointoken
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .spec.names
      name: Names
      type: string
    - jsonPath: .status.uses
      name: Uses
      type: integer
    - jsonPath: .spec.maxUses
      name: Max
      type: integer
    - jsonPath: .status.expiresAt
      name: Expires
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Permission for one cluster, or many, to join. The token and the agent's
          manifests appear in a Secret.
        properties:
          spec:
            description: Who may join with the token, and for how long.
            properties:
              cluster:
                description: >-
                  What the new Clusters get. What it leaves unsaid of provider, region and zones
                  is filled in once, from the nodes.
                properties:
                  capacity:
                    description: "For a cluster that grows by itself: its ceiling, which counts instead of what its nodes offer now."
                    nullable: true
                    properties:
                      cpu:
                        description: Processor cores.
                        maxLength: 40
                        nullable: true
                        x-kubernetes-int-or-string: true
                      memory:
                        description: Bytes of memory.
                        maxLength: 40
                        nullable: true
                        x-kubernetes-int-or-string: true
                      pods:
                        description: A number of pods.
                        maxLength: 40
                        nullable: true
                        x-kubernetes-int-or-string: true
                    type: object
                    x-kubernetes-validations:
                    - message: cpu must be a quantity from 0 to 7Ei, such as 500m or 2Ti
                      rule: "!has(self.cpu) || (isQuantity(string(self.cpu)) && !quantity(string(self.cpu)).isLessThan(quantity('0')) && quantity(string(self.cpu)).isLessThan(quantity('7Ei')))"
                    - message: memory must be a quantity from 0 to 7Ei, such as 500m or 2Ti
                      rule: "!has(self.memory) || (isQuantity(string(self.memory)) && !quantity(string(self.memory)).isLessThan(quantity('0')) && quantity(string(self.memory)).isLessThan(quantity('7Ei')))"
                    - message: pods must be a quantity from 0 to 7Ei, such as 500m or 2Ti
                      rule: "!has(self.pods) || (isQuantity(string(self.pods)) && !quantity(string(self.pods)).isLessThan(quantity('0')) && quantity(string(self.pods)).isLessThan(quantity('7Ei')))"
                  labels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$
                      type: string
                    description: The Cluster's labels.
                    maxProperties: 256
                    type: object
                  provider:
                    description: The cloud or site, such as aws.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    type: string
                  region:
                    description: The region, such as eu-central-1.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    type: string
                  taints:
                    description: They keep away the applications whose policies do not tolerate them.
                    items:
                      properties:
                        effect:
                          description: >-
                            NoSchedule keeps new applications and replicas away. NoExecute also moves those
                            that are there.
                          enum:
                          - NoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: What it is about, such as gpu.
                          maxLength: 317
                          minLength: 1
                          type: string
                        value:
                          description: A value for tolerations to compare with.
                          maxLength: 63
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                    maxItems: 256
                    type: array
                  timeZone:
                    description: >-
                      The time that rollout windows keep there, by its IANA name, such as
                      Europe/Berlin. Left out, it is UTC.
                    maxLength: 63
                    nullable: true
                    type: string
                  vars:
                    additionalProperties:
                      maxLength: 16384
                      type: string
                    description: Values for expressions to read, as `cluster.vars`.
                    maxProperties: 256
                    type: object
                  zones:
                    description: The zones that the cluster has nodes in.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 256
                    type: array
                type: object
              install:
                description: >-
                  Has the hub apply the agent's manifests to the cluster, once. The token is then
                  Ready when the cluster has joined.
                nullable: true
                properties:
                  kubeconfigSecretRef:
                    description: "The cluster's kubeconfig. It must have its credentials written out: one that names a file or a program is refused."
                    properties:
                      key:
                        default: kubeconfig
                        description: The key of the value.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: Its name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: The Secret's namespace.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                required:
                - kubeconfigSecretRef
                type: object
              maxUses:
                default: 1
                description: How many clusters may join with the token.
                format: int32
                minimum: 1.0
                type: integer
              names:
                description: The cluster's name; or a pattern with `*`, for clusters that name themselves.
                maxLength: 63
                minLength: 1
                pattern: ^[a-z0-9*]([-.a-z0-9*]*[a-z0-9*])?$
                type: string
              ttl:
                default: 3600s
                description: How long the token lasts, such as 30m or 72h.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: give a duration above zero, such as 30m or 72h
                  rule: duration(self) > duration('0s')
            required:
            - names
            type: object
            x-kubernetes-validations:
            - message: install needs one name, and no pattern
              rule: "!has(self.install) || !self.names.contains('*')"
          status:
            default:
              observedGeneration: -1
            description: "`Ready` says whether the token can be used."
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              expiresAt:
                description: When the token stops working.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
              secretRef:
                description: >-
                  The Secret that holds the token, under `token`, and the agent's manifests,
                  under `agent.yaml`.
                nullable: true
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                  namespace:
                    description: The hub's own namespace.
                    type: string
                required:
                - name
                - namespace
                type: object
              uses:
                description: How many clusters have joined with the token.
                format: int32
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: JoinToken
        type: object
        x-kubernetes-validations:
        - message: a JoinToken's name has at most 200 characters
          rule: size(self.metadata.name) <= 200
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: placementpolicies.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: PlacementPolicy
    plural: placementpolicies
    shortNames:
    - atollpolicy
    - atollpolicies
    singular: placementpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.matches
      name: Matches
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Rules that choose clusters, for the Applications in its namespace that name it.
        properties:
          spec:
            description: Rules that choose clusters.
            properties:
              clusters:
                description: How many clusters to choose. Left out, it is every match.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              divide:
                description: How an Application's `replicas` are shared out.
                nullable: true
                properties:
                  by:
                    description: |-
                      Weight, the default, divides the total by `weights`. Capacity grows by free room, and shrinks by what is held.
                      Packing fills as few clusters as it can.
                    enum:
                    - Weight
                    - Capacity
                    - Packing
                    - null
                    nullable: true
                    type: string
                  evenAcross:
                    description: First give equal shares to each region, provider or label:KEY.
                    maxLength: 323
                    nullable: true
                    pattern: ^(region|provider|label:.+)$
                    type: string
                  headroom:
                    description: Add enough replicas that losing any one of those domains still leaves the total.
                    type: boolean
                  weights:
                    description: A cluster has the weight of its first match, or else 1.
                    items:
                      properties:
                        match:
                          description: The clusters that get the weight.
                          properties:
                            all:
                              description: Every cluster. It stands alone.
                              nullable: true
                              type: boolean
                            expression:
                              description: |-
                                Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                                `.vars` and `.kubernetesVersion`.
                              maxLength: 4096
                              minLength: 1
                              nullable: true
                              type: string
                            labels:
                              description: Clusters whose labels this selects.
                              nullable: true
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    description: A requirement on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        maxLength: 317
                                        minLength: 1
                                        type: string
                                      operator:
                                        description: In and NotIn take `values`; Exists and DoesNotExist take none.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: The values to compare with.
                                        items:
                                          maxLength: 63
                                          type: string
                                        maxItems: 4096
                                        minItems: 1
                                        nullable: true
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                                  minItems: 1
                                  nullable: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that a cluster must have, with these values.
                                  maxProperties: 256
                                  minProperties: 1
                                  nullable: true
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: give matchLabels or matchExpressions
                                rule: has(self.matchLabels) || has(self.matchExpressions)
                            names:
                              description: Clusters with one of these names.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 20000
                              minItems: 1
                              nullable: true
                              type: array
                            providers:
                              description: Clusters whose `spec.provider` is one of these.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 256
                              minItems: 1
                              nullable: true
                              type: array
                            regions:
                              description: Clusters whose `spec.region` is one of these.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 1024
                              minItems: 1
                              nullable: true
                              type: array
                            zones:
                              description: Clusters with one of these in `spec.zones`.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 4096
                              minItems: 1
                              nullable: true
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                            rule: >-
                              has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                              || has(self.zones) || has(self.labels) || has(self.expression))
                          - message: "`all` can only be true"
                            rule: "!has(self.all) || self.all"
                        weight:
                          description: A whole number above zero.
                          format: int32
                          minimum: 1.0
                          type: integer
                      required:
                      - match
                      - weight
                      type: object
                    maxItems: 256
                    type: array
                type: object
              failover:
                description: >-
                  Move off a cluster that cannot be reached. Left out, such a cluster keeps its
                  place.
                nullable: true
                properties:
                  after:
                    default: 30s
                    description: How long a cluster must have been unreachable.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration, such as 30s
                      rule: duration(self) >= duration('0s')
                  failback:
                    description: >-
                      Move back once the cluster has been reachable for this long without a break.
                      Left out, stand-ins stay.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration, such as 10m
                      rule: duration(self) >= duration('0s')
                type: object
              fallback:
                description: More clusters, tried in order, only for what `match` cannot supply.
                items:
                  properties:
                    match:
                      description: The clusters to fall back on.
                      properties:
                        all:
                          description: Every cluster. It stands alone.
                          nullable: true
                          type: boolean
                        expression:
                          description: |-
                            Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                            `.vars` and `.kubernetesVersion`.
                          maxLength: 4096
                          minLength: 1
                          nullable: true
                          type: string
                        labels:
                          description: Clusters whose labels this selects.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Requirements that must all hold.
                              items:
                                description: A requirement on one label.
                                properties:
                                  key:
                                    description: The label's key.
                                    maxLength: 317
                                    minLength: 1
                                    type: string
                                  operator:
                                    description: In and NotIn take `values`; Exists and DoesNotExist take none.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values to compare with.
                                    items:
                                      maxLength: 63
                                      type: string
                                    maxItems: 4096
                                    minItems: 1
                                    nullable: true
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 256
                              minItems: 1
                              nullable: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that a cluster must have, with these values.
                              maxProperties: 256
                              minProperties: 1
                              nullable: true
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: give matchLabels or matchExpressions
                            rule: has(self.matchLabels) || has(self.matchExpressions)
                        names:
                          description: Clusters with one of these names.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 20000
                          minItems: 1
                          nullable: true
                          type: array
                        providers:
                          description: Clusters whose `spec.provider` is one of these.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 256
                          minItems: 1
                          nullable: true
                          type: array
                        regions:
                          description: Clusters whose `spec.region` is one of these.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 1024
                          minItems: 1
                          nullable: true
                          type: array
                        zones:
                          description: Clusters with one of these in `spec.zones`.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 4096
                          minItems: 1
                          nullable: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                        rule: >-
                          has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                          || has(self.zones) || has(self.labels) || has(self.expression))
                      - message: "`all` can only be true"
                        rule: "!has(self.all) || self.all"
                  required:
                  - match
                  type: object
                maxItems: 8
                type: array
              fit:
                description: >-
                  Require, the default, adds the application or a replica only where its pods'
                  requests fit. Ignore does not look.
                enum:
                - Require
                - Ignore
                - null
                nullable: true
                type: string
              match:
                description: >-
                  The clusters to choose from. Every key must hold; within a list, any item will
                  do.
                properties:
                  all:
                    description: Every cluster. It stands alone.
                    nullable: true
                    type: boolean
                  expression:
                    description: |-
                      Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                      `.vars` and `.kubernetesVersion`.
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                  labels:
                    description: Clusters whose labels this selects.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              maxLength: 317
                              minLength: 1
                              type: string
                            operator:
                              description: In and NotIn take `values`; Exists and DoesNotExist take none.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values to compare with.
                              items:
                                maxLength: 63
                                type: string
                              maxItems: 4096
                              minItems: 1
                              nullable: true
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                        minItems: 1
                        nullable: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that a cluster must have, with these values.
                        maxProperties: 256
                        minProperties: 1
                        nullable: true
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: give matchLabels or matchExpressions
                      rule: has(self.matchLabels) || has(self.matchExpressions)
                  names:
                    description: Clusters with one of these names.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 20000
                    minItems: 1
                    nullable: true
                    type: array
                  providers:
                    description: Clusters whose `spec.provider` is one of these.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    nullable: true
                    type: array
                  regions:
                    description: Clusters whose `spec.region` is one of these.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 1024
                    minItems: 1
                    nullable: true
                    type: array
                  zones:
                    description: Clusters with one of these in `spec.zones`.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 4096
                    minItems: 1
                    nullable: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                  rule: >-
                    has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                    || has(self.zones) || has(self.labels) || has(self.expression))
                - message: "`all` can only be true"
                  rule: "!has(self.all) || self.all"
              prefer:
                description: >-
                  Where there is a choice, take the clusters for which the weights of these
                  matches add up to most.
                items:
                  properties:
                    match:
                      description: The clusters that get the weight.
                      properties:
                        all:
                          description: Every cluster. It stands alone.
                          nullable: true
                          type: boolean
                        expression:
                          description: |-
                            Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                            `.vars` and `.kubernetesVersion`.
                          maxLength: 4096
                          minLength: 1
                          nullable: true
                          type: string
                        labels:
                          description: Clusters whose labels this selects.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Requirements that must all hold.
                              items:
                                description: A requirement on one label.
                                properties:
                                  key:
                                    description: The label's key.
                                    maxLength: 317
                                    minLength: 1
                                    type: string
                                  operator:
                                    description: In and NotIn take `values`; Exists and DoesNotExist take none.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values to compare with.
                                    items:
                                      maxLength: 63
                                      type: string
                                    maxItems: 4096
                                    minItems: 1
                                    nullable: true
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 256
                              minItems: 1
                              nullable: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that a cluster must have, with these values.
                              maxProperties: 256
                              minProperties: 1
                              nullable: true
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: give matchLabels or matchExpressions
                            rule: has(self.matchLabels) || has(self.matchExpressions)
                        names:
                          description: Clusters with one of these names.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 20000
                          minItems: 1
                          nullable: true
                          type: array
                        providers:
                          description: Clusters whose `spec.provider` is one of these.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 256
                          minItems: 1
                          nullable: true
                          type: array
                        regions:
                          description: Clusters whose `spec.region` is one of these.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 1024
                          minItems: 1
                          nullable: true
                          type: array
                        zones:
                          description: Clusters with one of these in `spec.zones`.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 4096
                          minItems: 1
                          nullable: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                        rule: >-
                          has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                          || has(self.zones) || has(self.labels) || has(self.expression))
                      - message: "`all` can only be true"
                        rule: "!has(self.all) || self.all"
                    weight:
                      description: A whole number above zero.
                      format: int32
                      minimum: 1.0
                      type: integer
                  required:
                  - match
                  - weight
                  type: object
                maxItems: 64
                type: array
              spread:
                description: How the chosen clusters must, or should, be spread. All the rules hold together.
                items:
                  properties:
                    by:
                      description: "The kind of domain: region, zone, provider or label:KEY. By zone, the pods are spread within each cluster too."
                      maxLength: 323
                      pattern: ^(region|zone|provider|label:.+)$
                      type: string
                    maxSkew:
                      description: >-
                        By how many clusters the fullest domain may exceed the emptiest that has an
                        eligible one. It needs `clusters`.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    minDomains:
                      description: The least number of domains that the application is in.
                      format: int32
                      minimum: 1.0
                      nullable: true
                      type: integer
                    required:
                      default: true
                      description: False makes the rule a wish.
                      type: boolean
                  required:
                  - by
                  type: object
                maxItems: 16
                type: array
              tolerations:
                description: The clusters' taints that do not keep the application away.
                items:
                  properties:
                    effect:
                      description: The taint's effect. Left out, it is either.
                      enum:
                      - NoSchedule
                      - NoExecute
                      - null
                      nullable: true
                      type: string
                    key:
                      description: The taint's key. Left out, with Exists, it is every key.
                      maxLength: 317
                      type: string
                    operator:
                      description: Equal, the default, compares the value. Exists takes any.
                      enum:
                      - Equal
                      - Exists
                      - null
                      nullable: true
                      type: string
                    value:
                      description: The taint's value.
                      maxLength: 63
                      type: string
                  type: object
                maxItems: 256
                type: array
            required:
            - match
            type: object
            x-kubernetes-validations:
            - message: maxSkew needs `clusters`, since every match is chosen without that
              rule: >-
                has(self.clusters) || !has(self.spread) || self.spread.all(rule,
                !has(rule.maxSkew))
          status:
            default:
              observedGeneration: -1
            description: "`Ready` says whether the policy is valid."
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              matches:
                description: How many Clusters match.
                format: int32
                nullable: true
                type: integer
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: PlacementPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: applications.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Application
    plural: applications
    shortNames:
    - atollapp
    - atollapps
    singular: application
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.clusters.desired
      name: Desired
      type: integer
    - jsonPath: .status.clusters.ready
      name: Healthy
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A set of Kubernetes objects that Atoll keeps running on the clusters that a
          placement chooses.
        properties:
          spec:
            description: What to run, and where.
            properties:
              adopt:
                description: >-
                  Whether to take over an object that exists already and belongs to no
                  application. Left out, it is IfIdentical.
                enum:
                - Never
                - IfIdentical
                - Always
                - null
                nullable: true
                type: string
              allowEmpty:
                description: >-
                  Accept sources that give no objects, and so prune all that the application has.
                  Otherwise that is an error.
                type: boolean
              deletionPolicy:
                description: |-
                  Whether deleting the Application deletes its objects or leaves them running. Left out, it is Delete, but a
                  deletion from more than ten clusters then waits until it is set.
                enum:
                - Delete
                - Orphan
                - null
                nullable: true
                type: string
              dependsOn:
                description: |-
                  The applications that have to be ready on a cluster before this one is made or changed there, and that are not
                  removed from it before this one.
                items:
                  properties:
                    name:
                      description: The Application's name.
                      maxLength: 63
                      minLength: 1
                      type: string
                    namespace:
                      description: "Its namespace on the hub: by default, that of this one."
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 256
                type: array
              drainFor:
                description: >-
                  How long a cluster is out of `status.endpoints` before the application is taken
                  off it.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: give a duration, such as 60s
                  rule: duration(self) >= duration('0s')
              drift:
                description: >-
                  What to do when something else changes or deletes what is declared. Left out,
                  it is Correct.
                enum:
                - Correct
                - Report
                - Ignore
                - null
                nullable: true
                type: string
              healthChecks:
                description: >-
                  For objects whose health the usual rules cannot tell. The first that has an
                  object judges it.
                items:
                  properties:
                    failed:
                      description: One that is true when it has failed. It is asked first.
                      maxLength: 4096
                      minLength: 1
                      nullable: true
                      type: string
                    ready:
                      description: >-
                        A CEL expression over `self`, the live object, that is true when it is ready. A
                        missing field makes it false.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    target:
                      description: The objects that it judges, in place of the usual rules.
                      properties:
                        group:
                          description: The API group, such as apps. It is needed only if several have the kind.
                          maxLength: 253
                          nullable: true
                          type: string
                        kind:
                          description: Such as Deployment.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        namespace:
                          description: The namespace on the clusters.
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          type: string
                      required:
                      - kind
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - ready
                  - target
                  type: object
                maxItems: 256
                type: array
              ignoreFields:
                description: Fields that others may change, without that being drift.
                items:
                  properties:
                    paths:
                      description: JSON pointers, such as /spec/replicas. In a key, write / as ~1.
                      items:
                        maxLength: 1024
                        pattern: ^(/([^/~]|~[01])+)+$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    target:
                      description: The objects that have the fields.
                      properties:
                        group:
                          description: The API group, such as apps. It is needed only if several have the kind.
                          maxLength: 253
                          nullable: true
                          type: string
                        kind:
                          description: Such as Deployment.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        namespace:
                          description: The namespace on the clusters.
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          type: string
                      required:
                      - kind
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - paths
                  - target
                  type: object
                maxItems: 256
                type: array
              maxReplicas:
                description: >-
                  Where the workload has a HorizontalPodAutoscaler, `replicas` and this are
                  divided into its bounds.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              needs:
                description: >-
                  Instances of Stacks, such as a database in each region, that a cluster waits
                  for and gets its credentials from.
                items:
                  description: |-
                    An instance of a Stack that has to be ready before a cluster gets the application. In `create`, and in the names of
                    `use`, `${…}` is a CEL expression over `placement` and the earlier `needs`.
                  properties:
                    create:
                      description: The instance to make, with no name. Give this or `use`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: What expressions call it, as in `needs.db.status`.
                      maxLength: 32
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    onMove:
                      description: >-
                        Approve, the default, has any move to another instance wait for an Approval.
                        Create does not.
                      enum:
                      - Approve
                      - Create
                      - null
                      nullable: true
                      type: string
                    per:
                      description: >-
                        Whether there is one for the application, which is the default, or one for each
                        region or cluster that it is in.
                      enum:
                      - application
                      - region
                      - cluster
                      type: string
                    secret:
                      description: >-
                        The name under which the clusters that an instance serves get its connection
                        Secret.
                      maxLength: 253
                      nullable: true
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    standby:
                      description: >-
                        Have it ready in the domains of the policy's `fallback` too. A move to such a
                        standby needs no Approval.
                      type: boolean
                    use:
                      description: An instance that someone else has made. With no namespace, it is in this one.
                      nullable: true
                      properties:
                        apiVersion:
                          description: Such as db.example.com/v1.
                          maxLength: 317
                          minLength: 1
                          type: string
                        kind:
                          description: Such as Database.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: Its name.
                          maxLength: 4096
                          minLength: 1
                          type: string
                        namespace:
                          description: Its namespace.
                          maxLength: 4096
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 32
                type: array
              observeOnly:
                description: Write nothing to the objects, and report how they differ.
                type: boolean
              onMove:
                description: |-
                  Approve, the default, has an application with PersistentVolumeClaims wait for an Approval before it moves to
                  another cluster, where its volumes would be empty. Create does not.
                enum:
                - Approve
                - Create
                - null
                nullable: true
                type: string
              outputs:
                description: >-
                  Values to read on each cluster, such as a Service's address, and to publish in
                  `status.endpoints`.
                items:
                  properties:
                    name:
                      description: Its key in an endpoint's `values`.
                      maxLength: 63
                      pattern: ^[a-zA-Z]([-_a-zA-Z0-9]*[a-zA-Z0-9])?$
                      type: string
                    target:
                      description: One of the application's objects, other than a Secret.
                      properties:
                        group:
                          description: The API group, such as apps. It is needed only if several have the kind.
                          maxLength: 253
                          nullable: true
                          type: string
                        kind:
                          description: Such as Deployment.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        namespace:
                          description: The namespace on the clusters.
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          type: string
                      required:
                      - kind
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    value:
                      description: >-
                        Text in which `${…}` is a CEL expression over `self`, the live object. It comes
                        to at most 512 bytes.
                      maxLength: 4096
                      minLength: 1
                      type: string
                  required:
                  - name
                  - target
                  - value
                  type: object
                maxItems: 16
                type: array
              overrides:
                description: How the objects differ from cluster to cluster. They are applied in order.
                items:
                  description: >-
                    One change, on some clusters. In what it sets, `${…}` is a CEL expression over
                    `cluster`.
                  properties:
                    helmValues:
                      description: Values for a chart, which win over its source's.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    images:
                      description: Other images for containers.
                      items:
                        properties:
                          digest:
                            description: Its new digest.
                            maxLength: 4096
                            minLength: 1
                            nullable: true
                            type: string
                          name:
                            description: >-
                              An image as the sources write it, without its tag. Ending in /*, it is every
                              image that begins so.
                            maxLength: 1024
                            minLength: 1
                            type: string
                          newName:
                            description: >-
                              Its new name; or, for a name that ends in /*, the new beginning, which ends so
                              too.
                            maxLength: 4096
                            minLength: 1
                            nullable: true
                            type: string
                          newTag:
                            description: Its new tag. A digest that it had is dropped.
                            maxLength: 4096
                            minLength: 1
                            nullable: true
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 1024
                      minItems: 1
                      nullable: true
                      type: array
                    jsonPatch:
                      description: A JSON patch (RFC 6902).
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 1024
                      minItems: 1
                      nullable: true
                      type: array
                    match:
                      description: The clusters that get it.
                      properties:
                        all:
                          description: Every cluster. It stands alone.
                          nullable: true
                          type: boolean
                        expression:
                          description: |-
                            Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                            `.vars` and `.kubernetesVersion`.
                          maxLength: 4096
                          minLength: 1
                          nullable: true
                          type: string
                        labels:
                          description: Clusters whose labels this selects.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Requirements that must all hold.
                              items:
                                description: A requirement on one label.
                                properties:
                                  key:
                                    description: The label's key.
                                    maxLength: 317
                                    minLength: 1
                                    type: string
                                  operator:
                                    description: In and NotIn take `values`; Exists and DoesNotExist take none.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values to compare with.
                                    items:
                                      maxLength: 63
                                      type: string
                                    maxItems: 4096
                                    minItems: 1
                                    nullable: true
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 256
                              minItems: 1
                              nullable: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that a cluster must have, with these values.
                              maxProperties: 256
                              minProperties: 1
                              nullable: true
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: give matchLabels or matchExpressions
                            rule: has(self.matchLabels) || has(self.matchExpressions)
                        names:
                          description: Clusters with one of these names.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 20000
                          minItems: 1
                          nullable: true
                          type: array
                        providers:
                          description: Clusters whose `spec.provider` is one of these.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 256
                          minItems: 1
                          nullable: true
                          type: array
                        regions:
                          description: Clusters whose `spec.region` is one of these.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 1024
                          minItems: 1
                          nullable: true
                          type: array
                        zones:
                          description: Clusters with one of these in `spec.zones`.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 4096
                          minItems: 1
                          nullable: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                        rule: >-
                          has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                          || has(self.zones) || has(self.labels) || has(self.expression))
                      - message: "`all` can only be true"
                        rule: "!has(self.all) || self.all"
                    merge:
                      description: "A JSON merge patch (RFC 7386): mappings are merged, a list is replaced whole, and null removes a key."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    remove:
                      description: Leave the objects out.
                      type: boolean
                    source:
                      description: >-
                        The name of the source that gets `helmValues`. It is needed only if several are
                        charts.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    target:
                      description: >-
                        The objects that it changes, as the sources name them. `images` may do without,
                        and then looks in all.
                      nullable: true
                      properties:
                        group:
                          description: The API group, such as apps. It is needed only if several have the kind.
                          maxLength: 253
                          nullable: true
                          type: string
                        kind:
                          description: Such as Deployment.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        namespace:
                          description: The namespace on the clusters.
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          type: string
                      required:
                      - kind
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - match
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 1024
                type: array
              placement:
                description: A policy's spec, written here instead.
                nullable: true
                properties:
                  clusters:
                    description: How many clusters to choose. Left out, it is every match.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  divide:
                    description: How an Application's `replicas` are shared out.
                    nullable: true
                    properties:
                      by:
                        description: |-
                          Weight, the default, divides the total by `weights`. Capacity grows by free room, and shrinks by what is held.
                          Packing fills as few clusters as it can.
                        enum:
                        - Weight
                        - Capacity
                        - Packing
                        - null
                        nullable: true
                        type: string
                      evenAcross:
                        description: First give equal shares to each region, provider or label:KEY.
                        maxLength: 323
                        nullable: true
                        pattern: ^(region|provider|label:.+)$
                        type: string
                      headroom:
                        description: Add enough replicas that losing any one of those domains still leaves the total.
                        type: boolean
                      weights:
                        description: A cluster has the weight of its first match, or else 1.
                        items:
                          properties:
                            match:
                              description: The clusters that get the weight.
                              properties:
                                all:
                                  description: Every cluster. It stands alone.
                                  nullable: true
                                  type: boolean
                                expression:
                                  description: |-
                                    Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                                    `.vars` and `.kubernetesVersion`.
                                  maxLength: 4096
                                  minLength: 1
                                  nullable: true
                                  type: string
                                labels:
                                  description: Clusters whose labels this selects.
                                  nullable: true
                                  properties:
                                    matchExpressions:
                                      description: Requirements that must all hold.
                                      items:
                                        description: A requirement on one label.
                                        properties:
                                          key:
                                            description: The label's key.
                                            maxLength: 317
                                            minLength: 1
                                            type: string
                                          operator:
                                            description: In and NotIn take `values`; Exists and DoesNotExist take none.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            type: string
                                          values:
                                            description: The values to compare with.
                                            items:
                                              maxLength: 63
                                              type: string
                                            maxItems: 4096
                                            minItems: 1
                                            nullable: true
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                      minItems: 1
                                      nullable: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: Labels that a cluster must have, with these values.
                                      maxProperties: 256
                                      minProperties: 1
                                      nullable: true
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-validations:
                                  - message: give matchLabels or matchExpressions
                                    rule: has(self.matchLabels) || has(self.matchExpressions)
                                names:
                                  description: Clusters with one of these names.
                                  items:
                                    maxLength: 63
                                    minLength: 1
                                    type: string
                                  maxItems: 20000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                providers:
                                  description: Clusters whose `spec.provider` is one of these.
                                  items:
                                    maxLength: 63
                                    minLength: 1
                                    type: string
                                  maxItems: 256
                                  minItems: 1
                                  nullable: true
                                  type: array
                                regions:
                                  description: Clusters whose `spec.region` is one of these.
                                  items:
                                    maxLength: 63
                                    minLength: 1
                                    type: string
                                  maxItems: 1024
                                  minItems: 1
                                  nullable: true
                                  type: array
                                zones:
                                  description: Clusters with one of these in `spec.zones`.
                                  items:
                                    maxLength: 63
                                    minLength: 1
                                    type: string
                                  maxItems: 4096
                                  minItems: 1
                                  nullable: true
                                  type: array
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                                rule: >-
                                  has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                                  || has(self.zones) || has(self.labels) || has(self.expression))
                              - message: "`all` can only be true"
                                rule: "!has(self.all) || self.all"
                            weight:
                              description: A whole number above zero.
                              format: int32
                              minimum: 1.0
                              type: integer
                          required:
                          - match
                          - weight
                          type: object
                        maxItems: 256
                        type: array
                    type: object
                  failover:
                    description: >-
                      Move off a cluster that cannot be reached. Left out, such a cluster keeps its
                      place.
                    nullable: true
                    properties:
                      after:
                        default: 30s
                        description: How long a cluster must have been unreachable.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: give a duration, such as 30s
                          rule: duration(self) >= duration('0s')
                      failback:
                        description: >-
                          Move back once the cluster has been reachable for this long without a break.
                          Left out, stand-ins stay.
                        maxLength: 32
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: give a duration, such as 10m
                          rule: duration(self) >= duration('0s')
                    type: object
                  fallback:
                    description: More clusters, tried in order, only for what `match` cannot supply.
                    items:
                      properties:
                        match:
                          description: The clusters to fall back on.
                          properties:
                            all:
                              description: Every cluster. It stands alone.
                              nullable: true
                              type: boolean
                            expression:
                              description: |-
                                Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                                `.vars` and `.kubernetesVersion`.
                              maxLength: 4096
                              minLength: 1
                              nullable: true
                              type: string
                            labels:
                              description: Clusters whose labels this selects.
                              nullable: true
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    description: A requirement on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        maxLength: 317
                                        minLength: 1
                                        type: string
                                      operator:
                                        description: In and NotIn take `values`; Exists and DoesNotExist take none.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: The values to compare with.
                                        items:
                                          maxLength: 63
                                          type: string
                                        maxItems: 4096
                                        minItems: 1
                                        nullable: true
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                                  minItems: 1
                                  nullable: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that a cluster must have, with these values.
                                  maxProperties: 256
                                  minProperties: 1
                                  nullable: true
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: give matchLabels or matchExpressions
                                rule: has(self.matchLabels) || has(self.matchExpressions)
                            names:
                              description: Clusters with one of these names.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 20000
                              minItems: 1
                              nullable: true
                              type: array
                            providers:
                              description: Clusters whose `spec.provider` is one of these.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 256
                              minItems: 1
                              nullable: true
                              type: array
                            regions:
                              description: Clusters whose `spec.region` is one of these.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 1024
                              minItems: 1
                              nullable: true
                              type: array
                            zones:
                              description: Clusters with one of these in `spec.zones`.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 4096
                              minItems: 1
                              nullable: true
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                            rule: >-
                              has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                              || has(self.zones) || has(self.labels) || has(self.expression))
                          - message: "`all` can only be true"
                            rule: "!has(self.all) || self.all"
                      required:
                      - match
                      type: object
                    maxItems: 8
                    type: array
                  fit:
                    description: >-
                      Require, the default, adds the application or a replica only where its pods'
                      requests fit. Ignore does not look.
                    enum:
                    - Require
                    - Ignore
                    - null
                    nullable: true
                    type: string
                  match:
                    description: >-
                      The clusters to choose from. Every key must hold; within a list, any item will
                      do.
                    properties:
                      all:
                        description: Every cluster. It stands alone.
                        nullable: true
                        type: boolean
                      expression:
                        description: |-
                          Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                          `.vars` and `.kubernetesVersion`.
                        maxLength: 4096
                        minLength: 1
                        nullable: true
                        type: string
                      labels:
                        description: Clusters whose labels this selects.
                        nullable: true
                        properties:
                          matchExpressions:
                            description: Requirements that must all hold.
                            items:
                              description: A requirement on one label.
                              properties:
                                key:
                                  description: The label's key.
                                  maxLength: 317
                                  minLength: 1
                                  type: string
                                operator:
                                  description: In and NotIn take `values`; Exists and DoesNotExist take none.
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  description: The values to compare with.
                                  items:
                                    maxLength: 63
                                    type: string
                                  maxItems: 4096
                                  minItems: 1
                                  nullable: true
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 256
                            minItems: 1
                            nullable: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: Labels that a cluster must have, with these values.
                            maxProperties: 256
                            minProperties: 1
                            nullable: true
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: give matchLabels or matchExpressions
                          rule: has(self.matchLabels) || has(self.matchExpressions)
                      names:
                        description: Clusters with one of these names.
                        items:
                          maxLength: 63
                          minLength: 1
                          type: string
                        maxItems: 20000
                        minItems: 1
                        nullable: true
                        type: array
                      providers:
                        description: Clusters whose `spec.provider` is one of these.
                        items:
                          maxLength: 63
                          minLength: 1
                          type: string
                        maxItems: 256
                        minItems: 1
                        nullable: true
                        type: array
                      regions:
                        description: Clusters whose `spec.region` is one of these.
                        items:
                          maxLength: 63
                          minLength: 1
                          type: string
                        maxItems: 1024
                        minItems: 1
                        nullable: true
                        type: array
                      zones:
                        description: Clusters with one of these in `spec.zones`.
                        items:
                          maxLength: 63
                          minLength: 1
                          type: string
                        maxItems: 4096
                        minItems: 1
                        nullable: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                      rule: >-
                        has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                        || has(self.zones) || has(self.labels) || has(self.expression))
                    - message: "`all` can only be true"
                      rule: "!has(self.all) || self.all"
                  prefer:
                    description: >-
                      Where there is a choice, take the clusters for which the weights of these
                      matches add up to most.
                    items:
                      properties:
                        match:
                          description: The clusters that get the weight.
                          properties:
                            all:
                              description: Every cluster. It stands alone.
                              nullable: true
                              type: boolean
                            expression:
                              description: |-
                                Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                                `.vars` and `.kubernetesVersion`.
                              maxLength: 4096
                              minLength: 1
                              nullable: true
                              type: string
                            labels:
                              description: Clusters whose labels this selects.
                              nullable: true
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    description: A requirement on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        maxLength: 317
                                        minLength: 1
                                        type: string
                                      operator:
                                        description: In and NotIn take `values`; Exists and DoesNotExist take none.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: The values to compare with.
                                        items:
                                          maxLength: 63
                                          type: string
                                        maxItems: 4096
                                        minItems: 1
                                        nullable: true
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                                  minItems: 1
                                  nullable: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that a cluster must have, with these values.
                                  maxProperties: 256
                                  minProperties: 1
                                  nullable: true
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: give matchLabels or matchExpressions
                                rule: has(self.matchLabels) || has(self.matchExpressions)
                            names:
                              description: Clusters with one of these names.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 20000
                              minItems: 1
                              nullable: true
                              type: array
                            providers:
                              description: Clusters whose `spec.provider` is one of these.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 256
                              minItems: 1
                              nullable: true
                              type: array
                            regions:
                              description: Clusters whose `spec.region` is one of these.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 1024
                              minItems: 1
                              nullable: true
                              type: array
                            zones:
                              description: Clusters with one of these in `spec.zones`.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 4096
                              minItems: 1
                              nullable: true
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                            rule: >-
                              has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                              || has(self.zones) || has(self.labels) || has(self.expression))
                          - message: "`all` can only be true"
                            rule: "!has(self.all) || self.all"
                        weight:
                          description: A whole number above zero.
                          format: int32
                          minimum: 1.0
                          type: integer
                      required:
                      - match
                      - weight
                      type: object
                    maxItems: 64
                    type: array
                  spread:
                    description: How the chosen clusters must, or should, be spread. All the rules hold together.
                    items:
                      properties:
                        by:
                          description: "The kind of domain: region, zone, provider or label:KEY. By zone, the pods are spread within each cluster too."
                          maxLength: 323
                          pattern: ^(region|zone|provider|label:.+)$
                          type: string
                        maxSkew:
                          description: >-
                            By how many clusters the fullest domain may exceed the emptiest that has an
                            eligible one. It needs `clusters`.
                          format: int32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        minDomains:
                          description: The least number of domains that the application is in.
                          format: int32
                          minimum: 1.0
                          nullable: true
                          type: integer
                        required:
                          default: true
                          description: False makes the rule a wish.
                          type: boolean
                      required:
                      - by
                      type: object
                    maxItems: 16
                    type: array
                  tolerations:
                    description: The clusters' taints that do not keep the application away.
                    items:
                      properties:
                        effect:
                          description: The taint's effect. Left out, it is either.
                          enum:
                          - NoSchedule
                          - NoExecute
                          - null
                          nullable: true
                          type: string
                        key:
                          description: The taint's key. Left out, with Exists, it is every key.
                          maxLength: 317
                          type: string
                        operator:
                          description: Equal, the default, compares the value. Exists takes any.
                          enum:
                          - Equal
                          - Exists
                          - null
                          nullable: true
                          type: string
                        value:
                          description: The taint's value.
                          maxLength: 63
                          type: string
                      type: object
                    maxItems: 256
                    type: array
                required:
                - match
                type: object
                x-kubernetes-validations:
                - message: maxSkew needs `clusters`, since every match is chosen without that
                  rule: >-
                    has(self.clusters) || !has(self.spread) || self.spread.all(rule,
                    !has(rule.maxSkew))
              placementPolicy:
                description: The name of a PlacementPolicy in this namespace.
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
              pollInterval:
                description: >-
                  How often Git, charts, OCI tags and `valuesFrom` are looked at for changes.
                  Left out, the hub's setting counts.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: give a duration of at least 1s
                  rule: duration(self) >= duration('1s')
              replicas:
                description: >-
                  The workload's replicas over the whole fleet. Left out, each cluster runs what
                  the manifests say.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              rollout:
                description: How a new revision spreads over the clusters.
                nullable: true
                properties:
                  maxFailures:
                    description: How many clusters may fail before the rollout does. Left out, none may.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  maxUnavailable:
                    description: |-
                      How many clusters that were healthy may be unhealthy from a change at once: a number, or a percentage of those
                      chosen, rounded down. It is at least one. Left out, it is 25%.
                    minimum: 0.0
                    nullable: true
                    pattern: ^(100|[0-9]{1,2})%$
                    x-kubernetes-int-or-string: true
                  onFailure:
                    description: >-
                      Halt, the default, sends the revision to no more clusters. Rollback also takes
                      it off those that have it.
                    enum:
                    - Halt
                    - Rollback
                    - null
                    nullable: true
                    type: string
                  stages:
                    description: >-
                      In order. A cluster is in the first that matches it, or else in a last one that
                      is implied.
                    items:
                      properties:
                        approval:
                          description: It begins only on an Approval.
                          type: boolean
                        match:
                          description: Its clusters, of those that are chosen and in no earlier stage.
                          properties:
                            all:
                              description: Every cluster. It stands alone.
                              nullable: true
                              type: boolean
                            expression:
                              description: |-
                                Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                                `.vars` and `.kubernetesVersion`.
                              maxLength: 4096
                              minLength: 1
                              nullable: true
                              type: string
                            labels:
                              description: Clusters whose labels this selects.
                              nullable: true
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    description: A requirement on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        maxLength: 317
                                        minLength: 1
                                        type: string
                                      operator:
                                        description: In and NotIn take `values`; Exists and DoesNotExist take none.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: The values to compare with.
                                        items:
                                          maxLength: 63
                                          type: string
                                        maxItems: 4096
                                        minItems: 1
                                        nullable: true
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                                  minItems: 1
                                  nullable: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that a cluster must have, with these values.
                                  maxProperties: 256
                                  minProperties: 1
                                  nullable: true
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: give matchLabels or matchExpressions
                                rule: has(self.matchLabels) || has(self.matchExpressions)
                            names:
                              description: Clusters with one of these names.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 20000
                              minItems: 1
                              nullable: true
                              type: array
                            providers:
                              description: Clusters whose `spec.provider` is one of these.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 256
                              minItems: 1
                              nullable: true
                              type: array
                            regions:
                              description: Clusters whose `spec.region` is one of these.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 1024
                              minItems: 1
                              nullable: true
                              type: array
                            zones:
                              description: Clusters with one of these in `spec.zones`.
                              items:
                                maxLength: 63
                                minLength: 1
                                type: string
                              maxItems: 4096
                              minItems: 1
                              nullable: true
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                            rule: >-
                              has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                              || has(self.zones) || has(self.labels) || has(self.expression))
                          - message: "`all` can only be true"
                            rule: "!has(self.all) || self.all"
                        name:
                          description: What statuses and approvals call it.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        oneAtATime:
                          description: Take one region, zone, provider or label:KEY after another, by name.
                          maxLength: 323
                          nullable: true
                          pattern: ^(region|zone|provider|label:.+)$
                          type: string
                        optional:
                          description: Skip it if it has no cluster. Otherwise the rollout stalls there.
                          type: boolean
                        soak:
                          description: >-
                            How long they must stay healthy before the rollout goes on. With `oneAtATime`,
                            that holds for each domain.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: give a duration, such as 10m
                            rule: duration(self) >= duration('0s')
                      required:
                      - match
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  timeout:
                    description: >-
                      How long a cluster has to become healthy, before it counts as a failure. Left
                      out, it is 10m.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                  tolerateUnreachable:
                    description: "How many clusters may be unreachable with the Application still Ready: a number, or a percentage, rounded down."
                    minimum: 0.0
                    nullable: true
                    pattern: ^(100|[0-9]{1,2})%$
                    x-kubernetes-int-or-string: true
                  windows:
                    description: |-
                      When a cluster may begin an upgrade, in its own `timeZone`. Rollbacks and first installs do not wait for one.
                      Left out, it may at any time.
                    items:
                      properties:
                        days:
                          description: The days on which it opens. Left out, it opens on each.
                          items:
                            enum:
                            - Mon
                            - Tue
                            - Wed
                            - Thu
                            - Fri
                            - Sat
                            - Sun
                            type: string
                          maxItems: 7
                          nullable: true
                          type: array
                        duration:
                          description: "How long it stays open, whatever the clocks do meanwhile: at most 168h."
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: give a duration, such as 3h
                            rule: duration(self) >= duration('0s')
                        start:
                          description: |-
                            When it opens, such as "02:00". A time that the clocks skip is moved on by as much as they are, and one that they
                            repeat counts the first time.
                          maxLength: 32
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    nullable: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              secrets:
                description: >-
                  Secrets of this namespace to copy to the application's clusters, and to renew
                  there when they change.
                items:
                  description: >-
                    A Secret to copy. In `name`, `as` and `namespace`, `${…}` is a CEL expression
                    over `cluster`.
                  properties:
                    as:
                      description: The copy's name. Left out, it is the same.
                      maxLength: 4096
                      minLength: 1
                      nullable: true
                      type: string
                    match:
                      description: Those of the application's clusters that get it. Left out, all do.
                      nullable: true
                      properties:
                        all:
                          description: Every cluster. It stands alone.
                          nullable: true
                          type: boolean
                        expression:
                          description: |-
                            Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                            `.vars` and `.kubernetesVersion`.
                          maxLength: 4096
                          minLength: 1
                          nullable: true
                          type: string
                        labels:
                          description: Clusters whose labels this selects.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Requirements that must all hold.
                              items:
                                description: A requirement on one label.
                                properties:
                                  key:
                                    description: The label's key.
                                    maxLength: 317
                                    minLength: 1
                                    type: string
                                  operator:
                                    description: In and NotIn take `values`; Exists and DoesNotExist take none.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values to compare with.
                                    items:
                                      maxLength: 63
                                      type: string
                                    maxItems: 4096
                                    minItems: 1
                                    nullable: true
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 256
                              minItems: 1
                              nullable: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that a cluster must have, with these values.
                              maxProperties: 256
                              minProperties: 1
                              nullable: true
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: give matchLabels or matchExpressions
                            rule: has(self.matchLabels) || has(self.matchExpressions)
                        names:
                          description: Clusters with one of these names.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 20000
                          minItems: 1
                          nullable: true
                          type: array
                        providers:
                          description: Clusters whose `spec.provider` is one of these.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 256
                          minItems: 1
                          nullable: true
                          type: array
                        regions:
                          description: Clusters whose `spec.region` is one of these.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 1024
                          minItems: 1
                          nullable: true
                          type: array
                        zones:
                          description: Clusters with one of these in `spec.zones`.
                          items:
                            maxLength: 63
                            minLength: 1
                            type: string
                          maxItems: 4096
                          minItems: 1
                          nullable: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                        rule: >-
                          has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                          || has(self.zones) || has(self.labels) || has(self.expression))
                      - message: "`all` can only be true"
                        rule: "!has(self.all) || self.all"
                    name:
                      description: A Secret in this namespace that has the label atoll.dev/deliver=true.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    namespace:
                      description: The copy's namespace. Left out, it is the target namespace.
                      maxLength: 4096
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 256
                type: array
              sources:
                description: Where the objects come from. They are joined in order.
                items:
                  description: One source of objects.
                  properties:
                    git:
                      description: Manifests, a kustomization or a chart in a Git repository.
                      nullable: true
                      properties:
                        path:
                          description: A folder or a file in the repository. Left out, it is the root.
                          maxLength: 4096
                          nullable: true
                          type: string
                        ref:
                          description: A branch, a tag, or a commit's whole hash. Left out, it is the default branch.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        secretRef:
                          description: >-
                            A Secret with `username` and `password`, or with `identity` and `known_hosts`;
                            and `ca.crt` for a private CA.
                          nullable: true
                          properties:
                            name:
                              description: The name of a Secret in this namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        url:
                          description: An https://, http:// or ssh:// address, or USER@HOST:PATH.
                          maxLength: 2048
                          minLength: 1
                          type: string
                      required:
                      - url
                      type: object
                    helm:
                      description: >-
                        With `repo`, a chart in a repository or a registry. Beside `git`, `oci` or
                        `upload`, the settings of the chart there.
                      nullable: true
                      properties:
                        chart:
                          description: The chart's name there.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        plainHttp:
                          description: "For oci://: use no TLS. Left out, it is true only for a registry on loopback with no `ca.crt`."
                          nullable: true
                          type: boolean
                        releaseName:
                          description: Left out, the release is named after the Application.
                          maxLength: 53
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        repo:
                          description: A chart repository at https:// or http://, or a registry's folder at oci://.
                          maxLength: 2048
                          minLength: 1
                          nullable: true
                          type: string
                        secretRef:
                          description: >-
                            A Secret with `username` and `password`, or with `.dockerconfigjson`; and
                            `ca.crt` for a private CA.
                          nullable: true
                          properties:
                            name:
                              description: The name of a Secret in this namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        values:
                          description: Values, written out.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFiles:
                          description: >-
                            Files of values in the chart, such as values-prod.yaml. Later ones win, and
                            then `valuesFrom` and `values` do.
                          items:
                            maxLength: 4096
                            minLength: 1
                            type: string
                          maxItems: 256
                          type: array
                        valuesFrom:
                          description: >-
                            Values in ConfigMaps and Secrets of this namespace. Later ones win, and then
                            `values` do.
                          items:
                            properties:
                              kind:
                                description: A Secret needs the label atoll.dev/deliver=true.
                                enum:
                                - ConfigMap
                                - Secret
                                type: string
                              name:
                                description: Its name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              targetPath:
                                description: >-
                                  The one value that the key's text becomes, such as auth.password. Left out, the
                                  text is YAML.
                                maxLength: 256
                                minLength: 1
                                nullable: true
                                type: string
                              valuesKey:
                                description: The key to read. Left out, it is values.yaml.
                                maxLength: 253
                                minLength: 1
                                nullable: true
                                type: string
                            required:
                            - kind
                            - name
                            type: object
                          maxItems: 256
                          type: array
                        version:
                          description: >-
                            A version, or a range such as 1.x, whose newest is followed. Left out, it is
                            the newest of all.
                          maxLength: 256
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: repo and chart go together
                        rule: has(self.repo) == has(self.chart)
                      - message: version, secretRef and plainHttp need repo
                        rule: >-
                          has(self.repo) || !(has(self.version) || has(self.secretRef) ||
                          has(self.plainHttp))
                    manifests:
                      description: Objects, written out. The hub does not interpret them.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 10000
                      nullable: true
                      type: array
                    name:
                      description: What overrides and messages call it.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    oci:
                      description: The same in an OCI artifact.
                      nullable: true
                      properties:
                        digest:
                          description: The digest of the artifact's manifest.
                          maxLength: 135
                          minLength: 1
                          nullable: true
                          type: string
                        path:
                          description: A folder or a file in the artifact. Left out, it is the root.
                          maxLength: 4096
                          nullable: true
                          type: string
                        plainHttp:
                          description: >-
                            Use no TLS. Left out, it is true only for a registry on loopback with no
                            `ca.crt`.
                          nullable: true
                          type: boolean
                        secretRef:
                          description: >-
                            A Secret with `username` and `password`, or with `.dockerconfigjson`; and
                            `ca.crt` for a private CA.
                          nullable: true
                          properties:
                            name:
                              description: The name of a Secret in this namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        tag:
                          description: A tag, which is followed when it moves.
                          maxLength: 128
                          minLength: 1
                          nullable: true
                          type: string
                        url:
                          description: As in oci://registry.example.com/team/shop.
                          maxLength: 2048
                          minLength: 1
                          type: string
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of tag and digest
                        rule: has(self.tag) != has(self.digest)
                    upload:
                      description: Objects or a chart that `atoll deploy` stored in this namespace.
                      nullable: true
                      properties:
                        digest:
                          description: The digest of what was stored.
                          maxLength: 71
                          pattern: ^sha256:[0-9a-f]{64}$
                          type: string
                      required:
                      - digest
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of manifests, upload, git, oci and helm.repo
                    rule: "[has(self.manifests), has(self.upload), has(self.git), has(self.oci), has(self.helm) && has(self.helm.repo)].exists_one(given, given)"
                  - message: helm does not go with manifests
                    rule: "!(has(self.manifests) && has(self.helm))"
                maxItems: 256
                type: array
              suspend:
                description: >-
                  Send nothing new to any cluster. Drift is still repaired, and deleting the
                  Application still removes it.
                type: boolean
              targetNamespace:
                description: "The namespace for objects that name none: by default, that of the Application. It is made if it is missing."
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              workload:
                description: The object whose replicas are divided. It is needed only if several could be.
                nullable: true
                properties:
                  kind:
                    description: Such as Deployment.
                    maxLength: 63
                    type: string
                  name:
                    description: Its name.
                    maxLength: 253
                    type: string
                  namespace:
                    description: >-
                      Its namespace on the clusters. It is needed only if several have one of that
                      name.
                    maxLength: 63
                    nullable: true
                    type: string
                required:
                - kind
                - name
                type: object
            required:
            - sources
            type: object
            x-kubernetes-validations:
            - message: give exactly one of placementPolicy and placement
              rule: has(self.placementPolicy) != has(self.placement)
            - message: maxReplicas and workload need replicas
              rule: has(self.replicas) || !(has(self.maxReplicas) || has(self.workload))
            - message: maxReplicas cannot be below replicas
              rule: "!has(self.maxReplicas) || !has(self.replicas) || self.maxReplicas >= self.replicas"
          status:
            default:
              observedGeneration: -1
            description: "`Ready` says whether every chosen cluster is healthy at the revision that the Application asks for, or a Hold pins."
            nullable: true
            properties:
              approvals:
                description: The changes that wait for `atoll approve`.
                items:
                  description: A change that waits for an Approval.
                  properties:
                    digest:
                      description: What an Approval must name.
                      type: string
                    gate:
                      description: What stops it.
                      enum:
                      - Stage
                      - Removal
                      - Move
                      - Failover
                      - ClusterAhead
                      - Protect
                      - Replace
                      - Create
                      type: string
                    message:
                      description: What would then happen.
                      type: string
                  required:
                  - digest
                  - gate
                  - message
                  type: object
                maxItems: 64
                type: array
              clusters:
                description: Counts of clusters. `atoll status` lists them.
                nullable: true
                properties:
                  desired:
                    default: 0
                    description: Those chosen.
                    format: int32
                    type: integer
                  failed:
                    default: 0
                    description: Of those chosen, the ones where something failed.
                    format: int32
                    type: integer
                  leaving:
                    default: 0
                    description: Those no longer chosen that still hold the application.
                    format: int32
                    type: integer
                  ready:
                    default: 0
                    description: Of those chosen, the ones that are healthy at the newest revision.
                    format: int32
                    type: integer
                  unknown:
                    default: 0
                    description: Of those chosen, the ones that cannot be reached.
                    format: int32
                    type: integer
                type: object
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              endpoints:
                description: "With `outputs` or `drainFor`: where traffic can go, on at most 500 clusters. It is left out until one has reported."
                items:
                  properties:
                    cluster:
                      description: The cluster's name.
                      maxLength: 63
                      type: string
                    provider:
                      description: Its provider.
                      nullable: true
                      type: string
                    ready:
                      description: Whether traffic should go there.
                      type: boolean
                    region:
                      description: Its region.
                      nullable: true
                      type: string
                    replicas:
                      description: How many it is to run, where they are divided.
                      format: int32
                      nullable: true
                      type: integer
                    values:
                      additionalProperties:
                        type: string
                      default: {}
                      description: What each of `outputs` last came to there.
                      type: object
                  required:
                  - cluster
                  - ready
                  type: object
                maxItems: 10000
                nullable: true
                type: array
              kept:
                description: "What it has let go of and left running, on any of its clusters, and why: the first 20."
                items:
                  type: string
                maxItems: 1024
                type: array
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
              problems:
                description: Up to ten of the clusters that are not ready, worst first.
                items:
                  properties:
                    cluster:
                      description: The cluster's name.
                      maxLength: 63
                      type: string
                    message:
                      description: Why.
                      type: string
                    state:
                      description: How the application stands there.
                      enum:
                      - Failed
                      - Unknown
                      - Progressing
                      - Pending
                      - Removing
                      - Leaving
                      - Standby
                      - Ready
                      type: string
                  required:
                  - cluster
                  - message
                  - state
                  type: object
                maxItems: 100
                type: array
              refreshed:
                description: >-
                  The value of the annotation `atoll.dev/refresh` for which the sources were last
                  read.
                nullable: true
                type: string
              revision:
                description: The number of the newest Revision.
                format: int64
                nullable: true
                type: integer
              rollout:
                description: How far it has come.
                nullable: true
                properties:
                  from:
                    description: The last one before it whose rollout was complete.
                    format: int64
                    nullable: true
                    type: integer
                  message:
                    description: What it waits for, or why it failed.
                    type: string
                  phase:
                    description: How it stands.
                    enum:
                    - Progressing
                    - Soaking
                    - AwaitingApproval
                    - AwaitingWindow
                    - Held
                    - EmptyStage
                    - UnknownTimeZone
                    - Halted
                    - RolledBack
                    - Complete
                    type: string
                  revision:
                    description: The revision that is being rolled out.
                    format: int64
                    type: integer
                  stage:
                    description: >-
                      The stage that it is at, with its domain after a slash where it takes one at a
                      time.
                    nullable: true
                    type: string
                  updated:
                    description: How many of the chosen clusters have been given the revision.
                    format: int32
                    type: integer
                required:
                - phase
                - revision
                - updated
                type: object
              sources:
                description: The commits, versions and digests that the sources were last read at.
                items:
                  description: What one source was fetched at.
                  properties:
                    commit:
                      description: Of Git, the commit.
                      maxLength: 64
                      nullable: true
                      type: string
                    digest:
                      description: Of an artifact, its manifest's digest; of such a chart, its archive's.
                      maxLength: 135
                      nullable: true
                      type: string
                    url:
                      description: The repository, the chart or the artifact.
                      maxLength: 4096
                      type: string
                    version:
                      description: Of a chart in a repository or a registry, its version.
                      maxLength: 256
                      nullable: true
                      type: string
                  required:
                  - url
                  type: object
                maxItems: 256
                type: array
            type: object
        required:
        - spec
        title: Application
        type: object
        x-kubernetes-validations:
        - message: an Application's name has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: deliveries.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Delivery
    plural: deliveries
    shortNames:
    - atolldelivery
    - atolldeliveries
    singular: delivery
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.application
      name: Application
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          What up to 500 clusters should hold of one Application, and what they last
          reported. Only the hub writes it.
        properties:
          spec:
            description: The hub's decisions. Each is stored here before it is sent.
            properties:
              application:
                description: The Application's name.
                maxLength: 63
                type: string
              clusters:
                description: >-
                  The decisions. Clusters with the same one share an entry. A cluster never moves
                  to another Delivery.
                items:
                  description: How one cluster's objects differ from the revision's.
                  properties:
                    drainingSince:
                      description: >-
                        Since when it has been out of the Application's endpoints, with only `drainFor`
                        left to wait for.
                      format: date-time
                      nullable: true
                      type: string
                    drift:
                      description: What a Hold says to do about drift.
                      enum:
                      - Correct
                      - Report
                      - Ignore
                      - null
                      nullable: true
                      type: string
                    excuse:
                      description: Why it uses none of that rollout's budget, and cannot fail it.
                      enum:
                      - Unwell
                      - Mending
                      - null
                      nullable: true
                      type: string
                    exit:
                      description: What the removal brake has made of that.
                      enum:
                      - Braked
                      - Cleared
                      - null
                      nullable: true
                      type: string
                    failedOver:
                      description: It was given up for being unreachable, and is not yet trusted again.
                      type: boolean
                    held:
                      description: What a Hold, or its Cluster's annotation, does to it.
                      enum:
                      - Frozen
                      - Pinned
                      - null
                      nullable: true
                      type: string
                    home:
                      description: "During a failover that will be undone: its share before that, where 1 stands for an undivided application."
                      format: int32
                      nullable: true
                      type: integer
                    leaving:
                      description: It is no longer chosen. It keeps the application until there is a removal.
                      type: boolean
                    maxReplicas:
                      description: The most that its autoscaler may run here.
                      format: int32
                      nullable: true
                      type: integer
                    names:
                      description: The clusters' names, with spaces between.
                      maxLength: 32000
                      minLength: 1
                      type: string
                    needs:
                      description: The instances that serve its needs.
                      items:
                        description: The instance that serves one need on a cluster.
                        properties:
                          instance:
                            description: The instance.
                            properties:
                              apiVersion:
                                description: Such as db.example.com/v1.
                                maxLength: 317
                                minLength: 1
                                type: string
                              kind:
                                description: Such as Database.
                                maxLength: 63
                                minLength: 1
                                type: string
                              name:
                                description: Its name.
                                maxLength: 4096
                                minLength: 1
                                type: string
                              namespace:
                                description: Its namespace.
                                maxLength: 4096
                                type: string
                            required:
                            - apiVersion
                            - kind
                            - name
                            type: object
                          need:
                            description: The need's name.
                            type: string
                          successor:
                            description: The one that is to take its place once it is ready. That move has been approved.
                            nullable: true
                            properties:
                              apiVersion:
                                description: Such as db.example.com/v1.
                                maxLength: 317
                                minLength: 1
                                type: string
                              kind:
                                description: Such as Database.
                                maxLength: 63
                                minLength: 1
                                type: string
                              name:
                                description: Its name.
                                maxLength: 4096
                                minLength: 1
                                type: string
                              namespace:
                                description: Its namespace.
                                maxLength: 4096
                                type: string
                            required:
                            - apiVersion
                            - kind
                            - name
                            type: object
                        required:
                        - instance
                        - need
                        type: object
                      maxItems: 256
                      type: array
                    removal:
                      description: >-
                        The order to take the application off the cluster. It stays until the agent
                        acknowledges it.
                      nullable: true
                      properties:
                        decidedAt:
                          description: When it was decided. This also tells one removal from the next.
                          format: date-time
                          type: string
                        policy:
                          description: Whether the objects are deleted or left running.
                          enum:
                          - Delete
                          - Orphan
                          type: string
                      required:
                      - decidedAt
                      - policy
                      type: object
                    replaced:
                      description: >-
                        A move away from its volumes, or from the instances that serve it, has been
                        approved.
                      type: boolean
                    replicas:
                      description: How many it runs here; or, with an autoscaler, the least.
                      format: int32
                      nullable: true
                      type: integer
                    revision:
                      description: The revision that it should run.
                      format: int64
                      type: integer
                    sendBy:
                      description: >-
                        The end of the window in which that was decided, until it is seen to have the
                        revision. It is not sent later.
                      format: date-time
                      nullable: true
                      type: string
                    sentAt:
                      description: When that was decided, if not as its rollout began.
                      format: date-time
                      nullable: true
                      type: string
                    share:
                      description: "Its share, while that is below `replicas`: it gives up the rest as they become healthy elsewhere."
                      format: int32
                      nullable: true
                      type: integer
                    waitsUntil:
                      description: When the window opens that it waits for, to get the next revision.
                      format: date-time
                      nullable: true
                      type: string
                    workload:
                      description: The object whose replicas are divided.
                      nullable: true
                      properties:
                        kind:
                          description: Such as Deployment.
                          maxLength: 63
                          type: string
                        name:
                          description: Its name.
                          maxLength: 253
                          type: string
                        namespace:
                          description: >-
                            Its namespace on the clusters. It is needed only if several have one of that
                            name.
                          maxLength: 63
                          nullable: true
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    zoneSpread:
                      description: Whether pods must, or should, be spread over the zones.
                      enum:
                      - Required
                      - Preferred
                      - null
                      nullable: true
                      type: string
                    zones:
                      description: The zones that pods are confined to, where those are not all of the cluster's.
                      items:
                        type: string
                      maxItems: 256
                      type: array
                  required:
                  - names
                  - revision
                  type: object
                maxItems: 500
                type: array
              journal:
                description: It is on the Application's first Delivery.
                nullable: true
                properties:
                  ceilings:
                    description: The clusters on which replicas stayed unschedulable.
                    items:
                      properties:
                        cluster:
                          description: The cluster's name.
                          maxLength: 63
                          type: string
                        replicas:
                          description: >-
                            The most that it is given while others have room. An undivided application
                            counts as one.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        revision:
                          description: The newest revision at the time.
                          format: int64
                          type: integer
                        room:
                          description: For how many more its Cluster's status then showed room.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        since:
                          description: When that was.
                          format: date-time
                          type: string
                      required:
                      - cluster
                      - replicas
                      - revision
                      - room
                      - since
                      type: object
                    type: array
                  departures:
                    description: The removals that the brake has let through in the last ten minutes.
                    items:
                      properties:
                        at:
                          description: When the last of them was let through.
                          format: date-time
                          type: string
                        count:
                          description: How many there were.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        of:
                          description: How many clusters had the application before the first.
                          format: uint32
                          minimum: 0.0
                          type: integer
                      required:
                      - at
                      - count
                      - of
                      type: object
                    maxItems: 256
                    type: array
                  endings:
                    description: How the rollouts before it ended, oldest first.
                    items:
                      properties:
                        phase:
                          description: Where its rollout stood when the next began.
                          enum:
                          - Progressing
                          - Soaking
                          - AwaitingApproval
                          - AwaitingWindow
                          - Held
                          - EmptyStage
                          - UnknownTimeZone
                          - Halted
                          - RolledBack
                          - Complete
                          type: string
                        revision:
                          description: The revision's number.
                          format: int64
                          type: integer
                      required:
                      - phase
                      - revision
                      type: object
                    maxItems: 256
                    type: array
                  granted:
                    description: The instances that a move has been approved to, and that serve no cluster yet.
                    items:
                      description: An object of the management cluster.
                      properties:
                        apiVersion:
                          description: Such as db.example.com/v1.
                          maxLength: 317
                          minLength: 1
                          type: string
                        kind:
                          description: Such as Database.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: Its name.
                          maxLength: 4096
                          minLength: 1
                          type: string
                        namespace:
                          description: Its namespace.
                          maxLength: 4096
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    type: array
                  holds:
                    description: The names of the Holds in force.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 1024
                    type: array
                  released:
                    description: >-
                      Those that have ceased to serve, and are deleted once no cluster has their
                      details.
                    items:
                      description: An object of the management cluster.
                      properties:
                        apiVersion:
                          description: Such as db.example.com/v1.
                          maxLength: 317
                          minLength: 1
                          type: string
                        kind:
                          description: Such as Database.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: Its name.
                          maxLength: 4096
                          minLength: 1
                          type: string
                        namespace:
                          description: Its namespace.
                          maxLength: 4096
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    type: array
                  rollout:
                    description: The rollout of the newest revision.
                    nullable: true
                    properties:
                      approved:
                        description: The stages that have been approved.
                        items:
                          type: string
                        maxItems: 1024
                        type: array
                      complete:
                        description: Every stage has passed.
                        type: boolean
                      failure:
                        description: Why it failed.
                        nullable: true
                        type: string
                      from:
                        description: The last one before it whose rollout was complete.
                        format: int64
                        nullable: true
                        type: integer
                      passed:
                        description: >-
                          The stages that have passed, and as STAGE/DOMAIN the domains that have of one
                          that has not. The implied stage is `*`.
                        items:
                          type: string
                        maxItems: 20000
                        type: array
                      reopened:
                        description: It has been complete, and was then taken up again for clusters that were behind.
                        type: boolean
                      retried:
                        description: The last value of the annotation `atoll.dev/retry` that was seen.
                        nullable: true
                        type: string
                      revision:
                        description: The revision that is being rolled out.
                        format: int64
                        type: integer
                      rolledBack:
                        description: It failed, and its clusters were ordered back to `from`.
                        type: boolean
                      soakingSince:
                        description: Since when that has been healthy.
                        format: date-time
                        nullable: true
                        type: string
                      startedAt:
                        description: When it began, or was last tried again.
                        format: date-time
                        type: string
                      wave:
                        description: The stage or domain that it is at.
                        nullable: true
                        type: string
                      waveSince:
                        description: Since when, if there are windows.
                        format: date-time
                        nullable: true
                        type: string
                    required:
                    - revision
                    - startedAt
                    type: object
                  spent:
                    description: The latest Approvals that were used.
                    items:
                      properties:
                        approval:
                          description: The Approval's name.
                          type: string
                        digest:
                          description: What it consented to.
                          type: string
                        gate:
                          description: The sort of change.
                          enum:
                          - Stage
                          - Removal
                          - Move
                          - Failover
                          - ClusterAhead
                          - Protect
                          - Replace
                          - Create
                          type: string
                      required:
                      - approval
                      - digest
                      - gate
                      type: object
                    maxItems: 256
                    type: array
                type: object
              revisions:
                description: The revisions that the decisions name.
                items:
                  description: All that a cluster needs to know of a revision.
                  properties:
                    digest:
                      description: The digest of its objects, which are kept in Secrets in the hub's namespace.
                      maxLength: 135
                      type: string
                    number:
                      description: The revision's number, which rises with each.
                      format: int64
                      type: integer
                    targetNamespace:
                      description: The namespace for objects that name none.
                      maxLength: 63
                      type: string
                    varies:
                      description: >-
                        The objects differ from cluster to cluster, and are worked out for each from
                        what the digest names.
                      type: boolean
                  required:
                  - digest
                  - number
                  - targetNamespace
                  type: object
                maxItems: 500
                type: array
              rights:
                description: What the agents may do for the application.
                nullable: true
                properties:
                  clusterRole:
                    description: Its `clusterRole`.
                    type: string
                  clusterWide:
                    description: Its `clusterWide`.
                    type: boolean
                  namespaces:
                    description: Its `targetNamespaces`.
                    items:
                      type: string
                    maxItems: 256
                    type: array
                  tenant:
                    description: The Tenant's name.
                    type: string
                required:
                - clusterRole
                - namespaces
                - tenant
                type: object
              sequence:
                description: >-
                  It rises with each change of the Application's decisions. A cluster that has
                  had a higher one shows that records were lost.
                format: int64
                type: integer
              suspended:
                description: While true, none of the decisions is sent.
                type: boolean
              undone:
                description: >-
                  The highest revision that clusters have been ordered back from. An agent goes
                  back from no higher one.
                format: int64
                nullable: true
                type: integer
            required:
            - application
            - clusters
            - revisions
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the agents last said. Whether they are connected now is on their Clusters.
            nullable: true
            properties:
              clusters:
                description: The clusters that have reported. Those that said the same share an entry.
                items:
                  properties:
                    adjusting:
                      description: That began with a change of its share, its Secrets or its cluster's values.
                      type: boolean
                    arrived:
                      description: The application has been ready there, at some revision.
                      type: boolean
                    declined:
                      description: A revision that it was sent and did not take.
                      format: int64
                      nullable: true
                      type: integer
                    drift:
                      description: How its objects differ from their manifests and are left so.
                      type: string
                    lapsed:
                      description: Since when it has not been ready, if it has been at this revision.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: Why, if it is not ready.
                      type: string
                    names:
                      description: The clusters' names, with spaces between.
                      maxLength: 32000
                      minLength: 1
                      type: string
                    readyReplicas:
                      description: How many of the divided workload's replicas are available there.
                      format: int32
                      nullable: true
                      type: integer
                    revision:
                      description: The revision that it holds.
                      format: int64
                      nullable: true
                      type: integer
                    since:
                      description: When the state, the revision or its tailoring last changed.
                      format: date-time
                      type: string
                    state:
                      description: How the application stands there.
                      enum:
                      - Failed
                      - Unknown
                      - Progressing
                      - Pending
                      - Removing
                      - Leaving
                      - Standby
                      - Ready
                      type: string
                    strandedSince:
                      description: Since when some of its replicas have found no node.
                      format: date-time
                      nullable: true
                      type: string
                    tailoring:
                      description: >-
                        A hash of how that was tailored to it, by which a report on an earlier share is
                        told from one on the present.
                      nullable: true
                      type: string
                  required:
                  - names
                  - since
                  - state
                  type: object
                maxItems: 500
                type: array
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Delivery
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: plans.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Plan
    plural: plans
    shortNames:
    - atollplan
    - atollplans
    singular: plan
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.explain.application
      name: Application
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A question to the hub, which answers it once, in the status, and deletes it
          within five minutes.
        properties:
          spec:
            description: The question. It cannot be changed.
            properties:
              explain:
                description: Why is each cluster chosen, or not?
                nullable: true
                properties:
                  after:
                    description: Answer only for clusters whose names come after this one, to get the next page.
                    maxLength: 63
                    nullable: true
                    type: string
                  application:
                    description: The name of an Application in this namespace.
                    maxLength: 63
                    minLength: 1
                    type: string
                  cluster:
                    description: Answer for this cluster alone.
                    maxLength: 63
                    nullable: true
                    type: string
                required:
                - application
                type: object
              inspect:
                description: >-
                  How do an Application's objects, their pods and their Events stand on one
                  cluster?
                nullable: true
                properties:
                  application:
                    description: The name of an Application in this namespace. It takes the right to get that.
                    maxLength: 63
                    minLength: 1
                    type: string
                  cluster:
                    description: A cluster that it is on.
                    maxLength: 63
                    type: string
                  logs:
                    description: |-
                      Also give the end of the log of this run of each container, unless the Tenant has `logs: false`. It takes the
                      right to create Applications, or to get `applications/logs`.
                    enum:
                    - Current
                    - Previous
                    - null
                    nullable: true
                    type: string
                  pod:
                    description: Give only the pods whose names begin so.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  recipient:
                    description: The public key that the answer is encrypted to, as `age-keygen -pq` prints it.
                    maxLength: 4096
                    type: string
                required:
                - application
                - cluster
                - recipient
                type: object
              managed:
                description: "For the hub alone: what would these managed resources change? Their Provider answers."
                nullable: true
                properties:
                  proposals:
                    description: "A JSON list: each object, and what is not known of it yet."
                    maxLength: 1048576
                    type: string
                  provider:
                    description: The Provider's name.
                    maxLength: 40
                    type: string
                required:
                - proposals
                - provider
                type: object
              pending:
                description: |-
                  What has yet to happen to the Application of this name, if every gate is passed? It takes the right to create
                  Approvals or Applications.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
              preview:
                description: >-
                  What would these Applications, PlacementPolicies, Clusters, instances and
                  managed resources change in this namespace?
                nullable: true
                properties:
                  bundle:
                    description: The bundle, in base64.
                    maxLength: 524288
                    nullable: true
                    type: string
                  digest:
                    description: The bundle's digest.
                    maxLength: 71
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                required:
                - digest
                type: object
              stacks:
                description: >-
                  The preview may have Stacks and Packages, and is then about their instances in
                  every namespace. It takes the right to create Stacks.
                type: boolean
            type: object
            x-kubernetes-validations:
            - message: a Plan cannot be changed; make another
              rule: self == oldSelf
            - message: give exactly one of explain, preview, pending and inspect
              rule: "[has(self.explain), has(self.preview), has(self.pending), has(self.inspect), has(self.managed)].exists_one(given, given)"
          status:
            default:
              observedGeneration: -1
            description: "`Ready` says that the answer is here."
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              explain:
                description: The answer to `spec.explain`.
                nullable: true
                properties:
                  clusters:
                    description: By name, up to 1,000.
                    items:
                      properties:
                        chosen:
                          description: Whether the application belongs there.
                          type: boolean
                        name:
                          description: The cluster's name.
                          maxLength: 63
                          type: string
                        reason:
                          description: How.
                          type: string
                        replicas:
                          description: Its share, where replicas are divided.
                          format: int32
                          nullable: true
                          type: integer
                        rule:
                          description: >-
                            The field of the policy that decided; or `cluster`, where the cluster's own
                            state did.
                          type: string
                      required:
                      - chosen
                      - name
                      - reason
                      - rule
                      type: object
                    maxItems: 1000
                    type: array
                  message:
                    description: The shortfall if it does not, and whatever else bears on the whole placement.
                    type: string
                  more:
                    description: There are clusters after these.
                    type: boolean
                  satisfied:
                    description: Whether the policy gets all that it asks for.
                    type: boolean
                required:
                - clusters
                - message
                - satisfied
                type: object
              inspect:
                description: "The answer to `spec.inspect`: JSON in zstd, encrypted with age."
                nullable: true
                type: string
              managed:
                description: "The answer to `spec.managed`: a JSON list, in the same order."
                nullable: true
                type: string
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
              preview:
                description: "The answer to `spec.preview` or `spec.pending`: an object for each Application, Stack or instance that would change, as `atoll plan -o json` has it."
                nullable: true
                properties:
                  bundle:
                    description: The bundle, in base64.
                    maxLength: 524288
                    nullable: true
                    type: string
                  digest:
                    description: The bundle's digest.
                    maxLength: 71
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                required:
                - digest
                type: object
            type: object
        required:
        - spec
        title: Plan
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: tenants.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Tenant
    plural: tenants
    shortNames:
    - atolltenant
    - atolltenants
    singular: tenant
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .spec.clusterRole
      name: Role
      type: string
    - jsonPath: .spec.clusterWide
      name: Cluster-wide
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          What the Applications in a team's namespaces may deploy, and where. A namespace
          that is in no Tenant deploys nowhere.
        properties:
          spec:
            description: Whatever it does not allow is denied.
            properties:
              clusterRole:
                description: The ClusterRole, on those clusters, that says what it may do in them.
                maxLength: 253
                minLength: 1
                pattern: ^[-.:A-Za-z0-9]+$
                type: string
              clusterWide:
                description: Grant the role across each cluster, which objects that have no namespace need.
                type: boolean
              clusters:
                description: The clusters that it may use.
                properties:
                  all:
                    description: Every cluster. It stands alone.
                    nullable: true
                    type: boolean
                  expression:
                    description: |-
                      Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                      `.vars` and `.kubernetesVersion`.
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                  labels:
                    description: Clusters whose labels this selects.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              maxLength: 317
                              minLength: 1
                              type: string
                            operator:
                              description: In and NotIn take `values`; Exists and DoesNotExist take none.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values to compare with.
                              items:
                                maxLength: 63
                                type: string
                              maxItems: 4096
                              minItems: 1
                              nullable: true
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                        minItems: 1
                        nullable: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that a cluster must have, with these values.
                        maxProperties: 256
                        minProperties: 1
                        nullable: true
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: give matchLabels or matchExpressions
                      rule: has(self.matchLabels) || has(self.matchExpressions)
                  names:
                    description: Clusters with one of these names.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 20000
                    minItems: 1
                    nullable: true
                    type: array
                  providers:
                    description: Clusters whose `spec.provider` is one of these.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    nullable: true
                    type: array
                  regions:
                    description: Clusters whose `spec.region` is one of these.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 1024
                    minItems: 1
                    nullable: true
                    type: array
                  zones:
                    description: Clusters with one of these in `spec.zones`.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 4096
                    minItems: 1
                    nullable: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                  rule: >-
                    has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                    || has(self.zones) || has(self.labels) || has(self.expression))
                - message: "`all` can only be true"
                  rule: "!has(self.all) || self.all"
              kinds:
                description: >-
                  The kinds that `needs` may create or use in its own namespaces, as Kind.group,
                  or patterns with `*`.
                items:
                  maxLength: 317
                  minLength: 1
                  type: string
                maxItems: 1024
                type: array
              logs:
                description: Whether `atoll inspect` gives the logs of its containers. The default is true.
                nullable: true
                type: boolean
              namespaces:
                description: The team's namespaces on the hub. Each is in one Tenant.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 4096
                minItems: 1
                type: array
              providerConfigs:
                description: "The ProviderConfigs that managed resources in its namespaces may use: names, or patterns with `*`."
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 1024
                type: array
              shared:
                description: >-
                  Objects outside its namespaces that `use` and `externalRef` may read, with
                  their connection details.
                items:
                  properties:
                    kind:
                      description: As Kind.group, or the kind alone for the core group.
                      maxLength: 317
                      minLength: 1
                      type: string
                    name:
                      description: A name, or a pattern with `*`.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: Left out, the object is cluster-scoped.
                      maxLength: 63
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 1024
                type: array
              sources:
                description: "Where its objects may come from: `inline` for manifests and uploads, addresses with `*`, or `*` for anywhere."
                items:
                  maxLength: 2048
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              targetNamespaces:
                description: |-
                  The namespaces there that it may use: names, or patterns with `*`. Unless `clusterWide`, a pattern covers only
                  namespaces that were made for this Tenant.
                items:
                  maxLength: 63
                  pattern: ^[-a-z0-9*]+$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
            required:
            - clusterRole
            - clusters
            - namespaces
            - sources
            - targetNamespaces
            type: object
          status:
            default:
              observedGeneration: -1
            description: How it stands, as the hub last saw it.
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Tenant
        type: object
        x-kubernetes-validations:
        - message: a Tenant's name has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: holds.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Hold
    plural: holds
    shortNames:
    - atollhold
    - atollholds
    singular: hold
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .spec.application
      name: Application
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A freeze, a rollback or an evacuation of one Application. Keep it out of Git,
          so that GitOps does not undo it.
        properties:
          spec:
            description: With neither `revision` nor `evacuate`, it freezes the clusters as they are.
            properties:
              application:
                description: The name of an Application in this namespace.
                maxLength: 63
                minLength: 1
                type: string
              drift:
                description: >-
                  What to do about drift there meanwhile. Report leaves a fix by hand in place.
                  Left out, the Application says.
                enum:
                - Correct
                - Report
                - Ignore
                - null
                nullable: true
                type: string
              evacuate:
                description: Move the application off them.
                type: boolean
              match:
                description: The clusters that are held. Left out, all are.
                nullable: true
                properties:
                  all:
                    description: Every cluster. It stands alone.
                    nullable: true
                    type: boolean
                  expression:
                    description: |-
                      Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
                      `.vars` and `.kubernetesVersion`.
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                  labels:
                    description: Clusters whose labels this selects.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              maxLength: 317
                              minLength: 1
                              type: string
                            operator:
                              description: In and NotIn take `values`; Exists and DoesNotExist take none.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values to compare with.
                              items:
                                maxLength: 63
                                type: string
                              maxItems: 4096
                              minItems: 1
                              nullable: true
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                        minItems: 1
                        nullable: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that a cluster must have, with these values.
                        maxProperties: 256
                        minProperties: 1
                        nullable: true
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: give matchLabels or matchExpressions
                      rule: has(self.matchLabels) || has(self.matchExpressions)
                  names:
                    description: Clusters with one of these names.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 20000
                    minItems: 1
                    nullable: true
                    type: array
                  providers:
                    description: Clusters whose `spec.provider` is one of these.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    nullable: true
                    type: array
                  regions:
                    description: Clusters whose `spec.region` is one of these.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 1024
                    minItems: 1
                    nullable: true
                    type: array
                  zones:
                    description: Clusters with one of these in `spec.zones`.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 4096
                    minItems: 1
                    nullable: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: "give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"
                  rule: >-
                    has(self.all) != (has(self.names) || has(self.providers) || has(self.regions)
                    || has(self.zones) || has(self.labels) || has(self.expression))
                - message: "`all` can only be true"
                  rule: "!has(self.all) || self.all"
              reason:
                description: Why, for whoever comes across it.
                maxLength: 1024
                type: string
              revision:
                description: Pin them to this revision, at once. Their replicas and Secrets go on changing.
                format: int64
                minimum: 1.0
                nullable: true
                type: integer
              until:
                description: When it ends by itself.
                format: date-time
                nullable: true
                type: string
            required:
            - application
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: give at most one of revision and evacuate
              rule: "!(has(self.revision) && has(self.evacuate) && self.evacuate)"
            - message: evacuate needs match, to say which clusters to leave
              rule: has(self.match) || !has(self.evacuate) || !self.evacuate
          status:
            default:
              observedGeneration: -1
            description: How it stands, as the hub last saw it.
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Hold
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: approvals.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Approval
    plural: approvals
    shortNames:
    - atollapproval
    - atollapprovals
    singular: approval
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .spec.subject.name
      name: Subject
      type: string
    - jsonPath: .spec.approver
      name: Approver
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Consent to one waiting change. It is used at most once.
        properties:
          spec:
            description: What is consented to. It cannot be changed.
            properties:
              approver:
                description: The user who makes the Approval, as `kubectl auth whoami` gives the name.
                maxLength: 1024
                minLength: 1
                type: string
              digest:
                description: The change, as the subject's `status.approvals` names it.
                maxLength: 71
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              subject:
                description: The object of this namespace whose change waits.
                properties:
                  kind:
                    description: >-
                      Application; or the kind of an instance or a managed resource, with its group,
                      such as Database.db.example.com.
                    maxLength: 317
                    minLength: 1
                    type: string
                  name:
                    description: Its name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
            required:
            - approver
            - digest
            - subject
            type: object
            x-kubernetes-validations:
            - message: an Approval cannot be changed; make another
              rule: self == oldSelf
          status:
            default:
              observedGeneration: -1
            description: How it stands, as the hub last saw it.
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Approval
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: stacks.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Stack
    plural: stacks
    shortNames:
    - atollstack
    - atollstacks
    singular: stack
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.schema.kind
      name: Kind
      type: string
    - jsonPath: .spec.schema.group
      name: Group
      type: string
    - jsonPath: .status.instances.total
      name: Instances
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A self-service API: a new kind, and what one instance of it stands for."
        properties:
          spec:
            description: |-
              A new kind, and the objects that one instance of it stands for. `${…}` is a CEL expression over `schema`, which is the
              instance, and over the resources, by their ids.
            properties:
              allowOtherNamespaces:
                description: >-
                  Let resources be cluster-scoped, or in other namespaces that the instance's
                  Tenant may use.
                type: boolean
              connection:
                description: The keys and values of a Secret that each instance publishes.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              pipeline:
                description: >-
                  Functions that get, in turn, all that the rest has worked out, and say what is
                  made.
                items:
                  properties:
                    credentials:
                      description: Secrets that it is given.
                      items:
                        properties:
                          name:
                            description: What the Function calls them.
                            maxLength: 253
                            type: string
                          secretRef:
                            description: The Secret.
                            nullable: true
                            properties:
                              name:
                                description: Its name.
                                maxLength: 253
                                type: string
                              namespace:
                                description: Its namespace.
                                maxLength: 63
                                type: string
                            required:
                            - name
                            - namespace
                            type: object
                          source:
                            description: Secret, or None.
                            enum:
                            - None
                            - Secret
                            type: string
                        required:
                        - name
                        - source
                        type: object
                      maxItems: 64
                      type: array
                    functionRef:
                      description: The Function.
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    input:
                      description: What the Function is given, as it is written.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    requirements:
                      description: Objects that it is given without asking.
                      properties:
                        requiredResources:
                          default: []
                          description: They are read with the instance's rights.
                          items:
                            properties:
                              apiVersion:
                                description: Their apiVersion.
                                maxLength: 317
                                type: string
                              kind:
                                description: Their kind.
                                maxLength: 63
                                type: string
                              matchLabels:
                                additionalProperties:
                                  type: string
                                description: The labels that they have.
                                type: object
                              name:
                                description: The one object's name.
                                maxLength: 253
                                nullable: true
                                type: string
                              namespace:
                                description: Their namespace. Left out, it is the instance's, or with none, any.
                                maxLength: 63
                                nullable: true
                                type: string
                              requirementName:
                                description: What the Function calls them.
                                maxLength: 253
                                type: string
                            required:
                            - apiVersion
                            - kind
                            - requirementName
                            type: object
                          maxItems: 256
                          type: array
                      type: object
                    step:
                      description: What messages call it.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - functionRef
                  - step
                  type: object
                maxItems: 99
                type: array
              resources:
                description: >-
                  What every instance has. Those that read others are made after them, and
                  deleted before them.
                items:
                  properties:
                    externalRef:
                      description: "An object that is only read: apiVersion, kind, and metadata with a name or a label selector, and perhaps a namespace."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    forEach:
                      description: |-
                        Makes it a collection, with an object for each item of a list, as in `- zone: ${schema.spec.zones}`. Several
                        entries give every combination.
                      items:
                        additionalProperties:
                          type: string
                        type: object
                      maxItems: 10
                      type: array
                    id:
                      description: What expressions call it.
                      maxLength: 63
                      minLength: 1
                      type: string
                    includeWhen:
                      description: Unless all of these are true it is left out, with all that reads it.
                      items:
                        maxLength: 65536
                        type: string
                      maxItems: 64
                      type: array
                    protect:
                      description: Deleting, dropping or renaming it waits for an Approval.
                      type: boolean
                    readyWhen:
                      description: >-
                        What reads it waits until all of these are true. They see the resource alone,
                        or in a collection `each`.
                      items:
                        maxLength: 65536
                        type: string
                      maxItems: 64
                      type: array
                    template:
                      description: The object to make. Give this or `externalRef`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - id
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 1024
                type: array
              rollout:
                description: How an edit spreads over the instances.
                nullable: true
                properties:
                  maxUnavailable:
                    description: |-
                      How many instances may have been given an edit and not yet be ready again: a number, or a percentage, rounded
                      down. It is at least one. Left out, it is 25%.
                    minimum: 0.0
                    nullable: true
                    pattern: ^(100|[0-9]{1,2})%$
                    x-kubernetes-int-or-string: true
                type: object
              schema:
                description: The new kind.
                properties:
                  additionalPrinterColumns:
                    description: Columns for `kubectl get`, besides Ready, Age and Status.
                    items:
                      properties:
                        description:
                          description: What it means.
                          maxLength: 4096
                          nullable: true
                          type: string
                        format:
                          description: An OpenAPI format.
                          maxLength: 63
                          nullable: true
                          type: string
                        jsonPath:
                          description: The field that it shows, such as .status.endpoint.
                          maxLength: 1024
                          type: string
                        name:
                          description: Its heading.
                          maxLength: 253
                          type: string
                        priority:
                          description: Above 0, it is shown only with `-o wide`.
                          format: int32
                          nullable: true
                          type: integer
                        type:
                          description: integer, number, string, boolean or date.
                          maxLength: 63
                          type: string
                      required:
                      - jsonPath
                      - name
                      - type
                      type: object
                    maxItems: 64
                    type: array
                  apiVersion:
                    description: Its version, such as v1alpha1.
                    maxLength: 32
                    pattern: ^v[0-9]+((alpha|beta)[0-9]+)?$
                    type: string
                  categories:
                    description: Categories for kubectl, besides atoll-instances.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 64
                    type: array
                  description:
                    description: What an instance is good for, as the catalog and `kubectl explain` say it.
                    maxLength: 4096
                    nullable: true
                    type: string
                  group:
                    default: stacks.atoll.dev
                    description: The kind's API group.
                    maxLength: 128
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$
                    type: string
                  kind:
                    description: Its name, such as Database.
                    maxLength: 59
                    pattern: ^[A-Z][A-Za-z0-9]*$
                    type: string
                  metadata:
                    description: For the kind's CustomResourceDefinition.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Its annotations.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Its labels.
                        type: object
                    type: object
                  scope:
                    default: Namespaced
                    description: Whether its instances are in namespaces.
                    enum:
                    - Namespaced
                    - Cluster
                    type: string
                  shortNames:
                    description: Short names for kubectl.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 64
                    type: array
                  spec:
                    description: "The fields of an instance's spec, one to a line, as in `size: integer | default=3 minimum=1`."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  status:
                    description: >-
                      The fields of an instance's status, as expressions. One whose value does not
                      exist yet is left out.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  types:
                    description: Named types, written in the same way, for fields to use.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - apiVersion
                - kind
                type: object
                x-kubernetes-validations:
                - message: kind, group, apiVersion and scope cannot be changed; make another Stack
                  rule: >-
                    self.kind == oldSelf.kind && self.group == oldSelf.group && self.apiVersion ==
                    oldSelf.apiVersion && self.scope == oldSelf.scope
              variants:
                description: >-
                  An instance also has what the first of these that applies to it has. With none
                  that applies, it is an error.
                items:
                  properties:
                    connection:
                      description: Keys of the connection Secret, besides or instead of the Stack's.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: What an instance's status calls it.
                      maxLength: 63
                      minLength: 1
                      type: string
                    resources:
                      description: More resources.
                      items:
                        properties:
                          externalRef:
                            description: "An object that is only read: apiVersion, kind, and metadata with a name or a label selector, and perhaps a namespace."
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          forEach:
                            description: |-
                              Makes it a collection, with an object for each item of a list, as in `- zone: ${schema.spec.zones}`. Several
                              entries give every combination.
                            items:
                              additionalProperties:
                                type: string
                              type: object
                            maxItems: 10
                            type: array
                          id:
                            description: What expressions call it.
                            maxLength: 63
                            minLength: 1
                            type: string
                          includeWhen:
                            description: Unless all of these are true it is left out, with all that reads it.
                            items:
                              maxLength: 65536
                              type: string
                            maxItems: 64
                            type: array
                          protect:
                            description: Deleting, dropping or renaming it waits for an Approval.
                            type: boolean
                          readyWhen:
                            description: >-
                              What reads it waits until all of these are true. They see the resource alone,
                              or in a collection `each`.
                            items:
                              maxLength: 65536
                              type: string
                            maxItems: 64
                            type: array
                          template:
                            description: The object to make. Give this or `externalRef`.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - id
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 1024
                      type: array
                    status:
                      description: Fields of the status, besides or instead of the schema's.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    when:
                      description: An expression over `schema` that says whether it applies. Left out, it does.
                      maxLength: 65536
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 64
                type: array
            required:
            - schema
            type: object
          status:
            default:
              observedGeneration: -1
            description: "`Ready` says that the kind is served as the spec has it. `Reconciling` says that some instances are yet to get that."
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              instances:
                description: Counts of its instances.
                nullable: true
                properties:
                  ready:
                    default: 0
                    description: Those that are ready.
                    format: int32
                    type: integer
                  total:
                    default: 0
                    description: All that there are.
                    format: int32
                    type: integer
                  updated:
                    default: 0
                    description: Those that have been given the version that is served.
                    format: int32
                    type: integer
                type: object
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
              version:
                description: A digest of the last spec that was accepted, which is the one that is served.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Stack
        type: object
        x-kubernetes-validations:
        - message: a Stack's name has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: functions.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Function
    plural: functions
    shortNames:
    - atollfunction
    - atollfunctions
    singular: function
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.package
      name: Package
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Code that helps to compose instances, and speaks Crossplane's RunFunction
          protocol.
        properties:
          spec:
            description: >-
              Where the code is. It sees each instance that it composes, with its connection
              details, so only admins write this.
            properties:
              address:
                description: >-
                  HOST:PORT. Alone, it is called with no TLS, for development. With `package`, it
                  is dialled in place of the Service.
                maxLength: 300
                nullable: true
                pattern: ^[^/ ]+:[0-9]+$
                type: string
              package:
                description: >-
                  Its image, which the hub runs and calls with mutual TLS. Patch-and-transform
                  and auto-ready are built in.
                maxLength: 1024
                minLength: 1
                nullable: true
                type: string
              packagePullPolicy:
                description: Always, IfNotPresent or Never.
                maxLength: 12
                nullable: true
                pattern: ^(Always|IfNotPresent|Never)$
                type: string
              packagePullSecrets:
                description: Secrets of the hub's namespace to pull the image with.
                items:
                  properties:
                    name:
                      description: Its name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
            type: object
            x-kubernetes-validations:
            - message: give package or address
              rule: has(self.__package__) || has(self.address)
          status:
            default:
              observedGeneration: -1
            description: How it stands, as the hub last saw it.
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Function
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: providers.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Provider
    plural: providers
    shortNames:
    - atollprovider
    - atollproviders
    singular: provider
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.source
      name: Source
      type: string
    - jsonPath: .status.plugin.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A Terraform or OpenTofu provider plugin, whose types become kinds in the group
          NAME.atoll.dev.
        properties:
          spec:
            description: >-
              Which plugin, and which of its types. A plugin is a program that gets your
              credentials, so only admins write this.
            properties:
              callsPerSecond:
                default: 25
                description: >-
                  How many reads, imports and changes begin in a second, for each ProviderConfig.
                  Ten seconds' worth may go at once.
                format: int32
                minimum: 1.0
                type: integer
              checksums:
                description: >-
                  The SHA-256 hashes of its zip files, one for each platform. If any are given,
                  nothing else is run.
                items:
                  maxLength: 64
                  pattern: ^[0-9a-f]{64}$
                  type: string
                maxItems: 64
                type: array
              dataSources:
                description: >-
                  The data sources that become read-only kinds. One that has the name of a
                  resource type gets the suffix Data.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 2048
                type: array
              pollInterval:
                default: 600s
                description: How often each resource is read again.
                type: string
                x-kubernetes-validations:
                - message: give a duration of at least 1s
                  rule: duration(self) >= duration('1s')
              resources:
                description: "The resource types that become kinds: aws_s3_bucket becomes S3Bucket."
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 2048
                type: array
              serviceAccountName:
                default: atoll-provider
                description: The service account of its pod, in the hub's namespace, for workload identity.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              source:
                description: >-
                  NAMESPACE/TYPE, such as hashicorp/aws; or HOST/NAMESPACE/TYPE for another
                  registry than OpenTofu's.
                maxLength: 400
                pattern: >-
                  ^([a-z0-9][-.a-z0-9]*(:[0-9]+)?/)?[A-Za-z0-9][-_A-Za-z0-9]*/[A-Za-z0-9][-A-Za-z0-9]*$
                type: string
              version:
                description: An exact version, such as 6.46.0.
                maxLength: 64
                pattern: ^[0-9]+\.[0-9]+\.[0-9]+(-[-.A-Za-z0-9]+)?$
                type: string
            required:
            - source
            - version
            type: object
          status:
            default:
              observedGeneration: -1
            description: How it stands, as the hub last saw it.
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
              plugin:
                description: What its pod last said.
                nullable: true
                properties:
                  generation:
                    default: 0
                    description: The `metadata.generation` that this is about.
                    format: int64
                    type: integer
                  kinds:
                    default: []
                    description: The kinds that are served.
                    items:
                      type: string
                    type: array
                  problem:
                    default: ""
                    description: What could not be done.
                    type: string
                  protocol:
                    default: 0
                    description: "Its protocol: 5 or 6."
                    format: int32
                    type: integer
                  version:
                    default: ""
                    description: The version that runs.
                    type: string
                type: object
            type: object
        required:
        - spec
        title: Provider
        type: object
        x-kubernetes-validations:
        - message: >-
            a Provider's name is a letter and up to 39 letters, digits and dashes, and is
            not pkg, stacks or test
          rule: >-
            self.metadata.name.matches('^[a-z][-a-z0-9]{0,39}$') && !(self.metadata.name in
            ['pkg', 'stacks', 'test'])
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: providerconfigs.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: ProviderConfig
    plural: providerconfigs
    shortNames:
    - atollproviderconfig
    - atollproviderconfigs
    singular: providerconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Settings and credentials for a Provider. A Tenant lists those that it may use.
        properties:
          spec:
            description: The plugin's own settings, with their names in camel case.
            properties:
              config:
                description: The settings that are no secret.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              configFrom:
                description: More settings, from Secrets.
                items:
                  properties:
                    field:
                      description: The setting that it gives, such as token or assumeRole[0].externalId.
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                    key:
                      description: The one key to take.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    name:
                      description: >-
                        The Secret's name. Unless `key` is given, each of its keys is the name of a
                        setting.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: Its namespace. Left out, it is the hub's.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give both key and field, or neither
                    rule: has(self.key) == has(self.field)
                maxItems: 64
                type: array
              identity:
                description: >-
                  Pod lets the plugin use its pod's workload identity. Otherwise it sees none of
                  the pod's environment.
                enum:
                - Pod
                - null
                nullable: true
                type: string
              provider:
                description: The Provider's name. It cannot be changed.
                maxLength: 40
                pattern: ^[a-z][-a-z0-9]*$
                type: string
                x-kubernetes-validations:
                - message: it cannot be changed; make another ProviderConfig
                  rule: self == oldSelf
            required:
            - provider
            type: object
          status:
            default:
              observedGeneration: -1
            description: How it stands, as the hub last saw it.
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: ProviderConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: packages.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Package
    plural: packages
    shortNames:
    - atollpackage
    - atollpackages
    - atollpkg
    singular: package
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.version
      name: Installed
      type: string
    - jsonPath: .spec.source
      name: Source
      type: string
    - jsonPath: .status.digest
      name: Digest
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Stacks, Providers, Functions and Applications from an OCI registry, installed
          after the packages that they depend on.
        properties:
          spec:
            description: >-
              Which package to install. It can bring Stacks, Functions and Providers, so only
              admins write this.
            properties:
              digest:
                description: The digest that this version must have, as `atoll pkg push` prints it.
                maxLength: 71
                nullable: true
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              failAfter:
                default: 60s
                description: >-
                  How long an object or a dependency of a new version may be stalled, before the
                  old version is put back.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: give a duration of at least 1s
                  rule: duration(self) >= duration('1s')
              namespace:
                default: default
                description: >-
                  Where its Applications and PlacementPolicies go, unless they name a namespace.
                  It cannot be changed.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: it cannot be changed
                  rule: self == oldSelf
              plainHttp:
                description: >-
                  Use no TLS. Left out, it is true only for a registry on loopback with no
                  `ca.crt`.
                nullable: true
                type: boolean
              secretRef:
                description: >-
                  A Secret of the hub's namespace with `username` and `password`, or with
                  `.dockerconfigjson`; and `ca.crt` for a private CA.
                nullable: true
                properties:
                  name:
                    description: Its name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              source:
                description: Its repository, as in oci://registry.example.com/team/wordpress.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: write oci://HOST/PATH, in lower case and with no tag, digest or password
                  rule: self.matches('^oci://[^/@ ]+(/[a-z0-9][-._a-z0-9]*)+$')
              version:
                description: >-
                  Its version, which is its tag. The tag is read once, and again when the
                  annotation atoll.dev/refresh changes.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: give one exact version, such as 1.2.0; a digest goes in spec.digest
                  rule: self.matches('^[A-Za-z0-9_][-._A-Za-z0-9]*$')
            required:
            - source
            - version
            type: object
          status:
            default:
              observedGeneration: -1
            description: How it stands, as the hub last saw it.
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              dependencies:
                description: All that it depends on, as NAME:VERSION, in the order of installation.
                items:
                  type: string
                maxItems: 64
                type: array
              digest:
                description: Its digest.
                nullable: true
                type: string
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
              requiredBy:
                description: The Packages that depend on it, by name, up to 64.
                items:
                  type: string
                maxItems: 64
                type: array
              version:
                description: "The version that is installed: the last to have become ready."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Package
        type: object
        x-kubernetes-validations:
        - message: a Package's name has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: revisions.atoll.dev
spec:
  group: atoll.dev
  names:
    categories:
    - atoll
    kind: Revision
    plural: revisions
    shortNames:
    - atollrevision
    - atollrevisions
    singular: revision
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.application
      name: Application
      type: string
    - jsonPath: .spec.number
      name: Number
      type: integer
    - jsonPath: .spec.objects
      name: Objects
      type: integer
    - jsonPath: .spec.sources[*].commit
      name: Commit
      priority: 1
      type: string
    - jsonPath: .spec.digest
      name: Digest
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One immutable version of an Application. Only the hub writes it.
        properties:
          spec:
            description: What the version consists of. It cannot be changed.
            properties:
              application:
                description: The Application's name.
                maxLength: 63
                type: string
              digest:
                description: The digest of its objects, which are kept in Secrets in the hub's namespace.
                maxLength: 135
                type: string
              inputs:
                description: >-
                  A digest of the parts of the Application that it was made from, and of what
                  they pointed at. While they stay the same, the sources are not read again.
                maxLength: 135
                type: string
              number:
                description: The revision's number, which rises with each.
                format: int64
                type: integer
              objects:
                description: How many objects it has.
                format: int32
                type: integer
              outline:
                description: What they ask of a cluster.
                properties:
                  requests:
                    description: What all the pods request, at the counts in the manifests.
                    properties:
                      cpu:
                        description: Processor cores.
                        maxLength: 40
                        nullable: true
                        x-kubernetes-int-or-string: true
                      memory:
                        description: Bytes of memory.
                        maxLength: 40
                        nullable: true
                        x-kubernetes-int-or-string: true
                      pods:
                        description: A number of pods.
                        maxLength: 40
                        nullable: true
                        x-kubernetes-int-or-string: true
                    type: object
                  volumes:
                    description: It has PersistentVolumeClaims, or a workload that makes them.
                    type: boolean
                  workloads:
                    description: "The objects whose replicas could be divided: the first 1,000."
                    items:
                      properties:
                        autoscaled:
                          description: A HorizontalPodAutoscaler among the objects scales it.
                          type: boolean
                        kind:
                          description: Such as Deployment.
                          maxLength: 63
                          type: string
                        name:
                          description: Its name.
                          maxLength: 253
                          type: string
                        namespace:
                          description: >-
                            Its namespace on the clusters. It is needed only if several have one of that
                            name.
                          maxLength: 63
                          nullable: true
                          type: string
                        replicas:
                          description: As the manifests have it.
                          format: int32
                          type: integer
                        requests:
                          description: What one pod requests, if it has a pod template.
                          nullable: true
                          properties:
                            cpu:
                              description: Processor cores.
                              maxLength: 40
                              nullable: true
                              x-kubernetes-int-or-string: true
                            memory:
                              description: Bytes of memory.
                              maxLength: 40
                              nullable: true
                              x-kubernetes-int-or-string: true
                            pods:
                              description: A number of pods.
                              maxLength: 40
                              nullable: true
                              x-kubernetes-int-or-string: true
                          type: object
                      required:
                      - kind
                      - name
                      - replicas
                      type: object
                    maxItems: 1000
                    type: array
                required:
                - requests
                - workloads
                type: object
              releases:
                description: >-
                  A name for each of its charts that generates values. Those are stored for as
                  long as a Revision has the name.
                items:
                  maxLength: 64
                  type: string
                maxItems: 256
                type: array
              sources:
                description: The commits, versions and digests that it was made from.
                items:
                  description: What one source was fetched at.
                  properties:
                    commit:
                      description: Of Git, the commit.
                      maxLength: 64
                      nullable: true
                      type: string
                    digest:
                      description: Of an artifact, its manifest's digest; of such a chart, its archive's.
                      maxLength: 135
                      nullable: true
                      type: string
                    url:
                      description: The repository, the chart or the artifact.
                      maxLength: 4096
                      type: string
                    version:
                      description: Of a chart in a repository or a registry, its version.
                      maxLength: 256
                      nullable: true
                      type: string
                  required:
                  - url
                  type: object
                maxItems: 256
                type: array
              targetNamespace:
                description: The namespace for objects that name none.
                maxLength: 63
                type: string
              varies:
                description: >-
                  The objects differ from cluster to cluster, and are worked out for each from
                  what the digest names.
                type: boolean
              warnings:
                description: What in them may not work as its author meant.
                items:
                  maxLength: 1024
                  type: string
                maxItems: 64
                type: array
            required:
            - application
            - digest
            - inputs
            - number
            - objects
            - outline
            - targetNamespace
            type: object
            x-kubernetes-validations:
            - message: a Revision cannot be changed
              rule: self == oldSelf
          status:
            description: How it stands, as the hub last saw it.
            nullable: true
            properties:
              conditions:
                description: "`Ready`; `Reconciling`, while waiting will help; and `Stalled`, when someone has to act."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Revision
        type: object
    served: true
    storage: true
