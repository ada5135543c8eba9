#@data/values-schema
---
#@schema/desc "Who is greeted"
audience: world
#@schema/desc "Number of Pods"
#@schema/validation min=0
replicas: 1
