#! The packages that hack/demo installs for a look with `davit ui`. Render them with:
#!   davit ytt -f packages.yml -v version=1.0.0
#! With version=1.1.0 it gives the next release of the two that have one.
#@ load("@ytt:data", "data")
#@ load("@ytt:yaml", "yaml")
#@ version = data.values.version
#@ is_first = version == "1.0.0"

#@ def server(name, replicas=1, deadline=600):
apiVersion: apps/v1
kind: Deployment
metadata:
  name: #@ name
spec:
  replicas: #@ replicas
  progressDeadlineSeconds: #@ deadline
  selector:
    matchLabels:
      app: #@ name
  template:
    metadata:
      labels:
        app: #@ name
    spec:
      containers:
      - name: #@ name
        image: #@ "registry.example.com/{}:{}".format(name, version)
#@ end

#@ def settings(name, entries):
apiVersion: v1
kind: ConfigMap
metadata:
  name: #@ name
data: #@ entries
#@ end

#@ def package(name, objects, needs=[]):
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: #@ "{}.example.com.{}".format(name, version)
  namespace: kapp-controller-packaging-global
spec:
  refName: #@ name + ".example.com"
  version: #@ version
  dependencies: #@ [{"refName": need + ".example.com"} for need in needs]
  template:
    spec:
      fetch:
      - inline:
          paths:
            objects.yml: #@ "---\n".join([yaml.encode(object) for object in objects])
      template:
      - ytt: {}
      deploy:
      - kapp: {}
#@ end

#@ if is_first:
--- #@ package("database", [server("database")])
--- #@ package("search", [server("search"), server("crashing-indexer", deadline=3)], ["database"])
--- #@ package("webshop", [server("webshop", 2), settings("webshop-coupons", {"spring": "10%"})], ["database"])
#@ else:
--- #@ package("webshop", [server("webshop", 3), settings("webshop-checkout", {"currency": "EUR"})], ["database"])
#@ end
--- #@ package("banner", [settings("banner", {"text": "Release " + version})])
