# Plain Kubernetes manifests, with nothing of Atoll's in them:
#
#   kubectl apply -f policy.yaml
#   atoll deploy hello -f hello.yaml --policy europe --target-namespace hello --wait
apiVersion: v1
kind: ConfigMap
metadata:
  name: hello
data:
  index.html: Hello from Europe
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 2
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      containers:
        - name: web
          image: nginx:1.29
          ports:
            - {name: http, containerPort: 80}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          volumeMounts:
            - {name: pages, mountPath: /usr/share/nginx/html}
      volumes:
        - name: pages
          configMap: {name: hello}
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  type: LoadBalancer
  selector: {app: hello}
  ports:
    - {port: 80, targetPort: http}
