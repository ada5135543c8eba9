#@data/values-schema
---
#@schema/desc "What the app says"
#@schema/validation min_len=1
greeting: Hello
