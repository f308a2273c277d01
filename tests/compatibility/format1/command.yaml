format: 1
name: copier
version: 3
supports: {operations: RESHAPE}
command:
  format: json
  compile: cp {model} {compiled}
  run:
    - test -s {compiled} -a -n {board}
    - [cp, "{input_0}", "{outputs}"]
  tensors: raw
  declined: [3, 4]
  compile_timeout: 10 s
  run_timeout: 5 s
  time: "took {ms} ms"
  boards: [first, second]
  ping: test -n {board}
  cache: false
  depends_on: model.json
