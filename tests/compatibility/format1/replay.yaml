format: 1
platform: platform.yaml
duration: 200 ms
streams:
  taps: {model: model.json, arrival: {replay: arrivals.csv}, devices: [cpu]}
