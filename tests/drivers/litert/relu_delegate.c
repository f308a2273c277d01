/* An external delegate that takes a float32 RELU and nothing else. Its one option, `floor`,
 * replaces the zero, so that a test can tell its results from LiteRT's own.
 *
 * The structures mirror LiteRT's C interface, as far as they are used here. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, FLOAT32 = 1, RELU = 19 };

typedef struct { int size; int data[1]; } Ints;
typedef struct { Ints *inputs, *outputs; } Node;
typedef struct { int type; float *data; void *unused[3]; size_t bytes; void *rest[8]; } Tensor;
typedef struct Context Context;

typedef struct {
  void *init, *free, *prepare;
  int (*invoke)(Context *, Node *);
  void *profiling_string;
  int32_t builtin_code;
  const char *custom_name;
  int version;
  void *rest[3];
} Registration;

typedef struct Delegate {
  void *data;
  int (*prepare)(Context *, struct Delegate *);
  void *rest[5];
} Delegate;

struct Context {
  size_t tensors_size;
  int (*get_execution_plan)(Context *, Ints **);
  Tensor *tensors;
  void *unused[4];
  int (*get_node)(Context *, int, Node **, Registration **);
  int (*replace_nodes)(Context *, Registration, const Ints *, Delegate *);
};

static float floor_value;

static int invoke(Context *context, Node *node) {
  const Tensor *x = &context->tensors[node->inputs->data[0]];
  Tensor *y = &context->tensors[node->outputs->data[0]];
  for (size_t i = 0; i < x->bytes / sizeof(float); i++) {
    y->data[i] = x->data[i] > floor_value ? x->data[i] : floor_value;
  }
  return OK;
}

static int take_first_relu(Context *context, Delegate *delegate) {
  Ints *plan;
  context->get_execution_plan(context, &plan);
  for (int i = 0; i < plan->size; i++) {
    Ints chosen = {1, {plan->data[i]}};
    Node *node;
    Registration *kernel;
    context->get_node(context, chosen.data[0], &node, &kernel);
    if (kernel->builtin_code == RELU && context->tensors[node->inputs->data[0]].type == FLOAT32) {
      Registration ours = {.invoke = invoke, .custom_name = "relu", .version = 1};
      return context->replace_nodes(context, ours, &chosen, delegate);
    }
  }
  return OK;
}

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                        void (*report_error)(const char *)) {
  floor_value = 0;
  for (size_t i = 0; i < count; i++) {
    if (strcmp(keys[i], "floor") != 0) {
      report_error("the only option is `floor`");
      return NULL;
    }
    floor_value = strtof(values[i], NULL);
  }
  Delegate *delegate = calloc(1, sizeof *delegate);
  delegate->prepare = take_first_relu;
  return delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate) { free(delegate); }
