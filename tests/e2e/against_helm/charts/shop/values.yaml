legacy: true
settings: {colour: red, size: 1000000}
