#@schema/desc "Number of Pods"
#@schema/validation min=0
replicas: 1
#@schema/desc "The port that the container listens on"
#@schema/validation min=1, max=65535
port: 8080
