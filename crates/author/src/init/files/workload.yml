#@ load("@ytt:data", "data")

#@ def labels():
app.kubernetes.io/name: {name}
#@ end
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  replicas: #@ data.values.replicas
  selector:
    matchLabels: #@ labels()
  template:
    metadata:
      labels: #@ labels()
    spec:
      containers:
      - name: app
        #! A push pins this to a digest, in .imgpkg/images.yml.
        image: {image}
        ports:
        - name: http
          containerPort: #@ data.values.port
        envFrom:
        - configMapRef:
            name: {name}
---
apiVersion: v1
kind: Service
metadata:
  name: {name}
spec:
  selector: #@ labels()
  ports:
  - port: 80
    targetPort: http
