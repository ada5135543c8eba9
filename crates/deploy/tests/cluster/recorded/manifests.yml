apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  annotations: {kapp.k14s.io/versioned: ""}
data: {level: second}
---
apiVersion: v1
kind: Secret
metadata:
  name: login
  annotations: {kapp.k14s.io/versioned: ""}
stringData: {password: example-only}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: plain}
data: {kept: a, dropped: b}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: web:1
        env: [{name: DROPPED, value: a}]
        envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: login}}]
        resources:
          limits: {cpu: 2000m}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 0
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers: [{name: db, image: "db:1"}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 1Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: task
  annotations: {kapp.k14s.io/update-strategy: always-replace}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: task, image: "task:1"}]
