#@ load("@ytt:data", "data")
#@ load("release.star", "greeting")

#@ def labels():
app.kubernetes.io/name: hello
#@ end
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hello
data:
  index.html: #@ "{}, {}!".format(greeting, data.values.audience)
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: #@ data.values.replicas
  selector:
    matchLabels: #@ labels()
  template:
    metadata:
      labels: #@ labels()
    spec:
      containers:
      - name: web
        #! The bundle's .imgpkg/images.yml pins this name to a digest.
        image: nginx
        volumeMounts:
        - {name: page, mountPath: /usr/share/nginx/html}
      volumes:
      - name: page
        configMap: {name: hello}
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector: #@ labels()
  ports:
  - port: 80
