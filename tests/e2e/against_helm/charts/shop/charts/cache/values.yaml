limits: {memory: 1Gi, keys: "100"}
