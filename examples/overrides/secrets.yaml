# Made-up values. Real ones do not belong in a repository.
apiVersion: v1
kind: Secret
metadata:
  name: feed-eu
  labels: {atoll.dev/deliver: "true"}
stringData: {token: token-for-europe}
---
apiVersion: v1
kind: Secret
metadata:
  name: feed-us
  labels: {atoll.dev/deliver: "true"}
stringData: {token: token-for-america}
