#@ load("@ytt:data", "data")
#@ load("@ytt:json", "json")
#@ name, release = data.values.name, data.values.release
#@ for part in ["site", "routes", "limits", "features"]:
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: #@ name + "-" + part
data:
  release: #@ release
  settings.json: #@ json.encode({"part": part, "features": list(data.values.features)})
#@ end
---
apiVersion: v1
kind: Secret
metadata:
  name: #@ name
stringData:
  session-key: #@ "key-of-" + name
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: #@ name
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: #@ name
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: #@ name
roleRef: #@ {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
subjects: #@ [{"kind": "ServiceAccount", "name": name}]
---
apiVersion: v1
kind: Service
metadata:
  name: #@ name
spec:
  clusterIP: None
  selector: #@ {"app": name}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: #@ name
spec:
  replicas: #@ data.values.replicas
  selector: #@ {"matchLabels": {"app": name}}
  template:
    metadata: #@ {"labels": {"app": name}}
    spec:
      serviceAccountName: #@ name
      containers:
      - name: web
        image: web
        env: #@ [{"name": "RELEASE", "value": release}]
