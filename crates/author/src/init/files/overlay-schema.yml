#@data/values-schema
---
#@schema/desc "Labels to add to every object"
#@schema/type any=True
labels: {}
