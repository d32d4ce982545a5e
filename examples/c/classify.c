/* Usage: classify_c classifier.onnxtxt */
#include <glowplug/glowplug.h>
#include <stdio.h>
#include <stdlib.h>

static void check(glowplug_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", glowplug_error_get_message(error));
  glowplug_error_free(error);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s classifier.onnxtxt\n", argv[0]);
    return 2;
  }
  const glowplug_option option = {"device", "auto"};
  glowplug_session* session = NULL;
  check(glowplug_session_from_file(argv[1], &option, 1, &session));

  const float points[2][2] = {{2, 0}, {0, 1}};
  const int64_t shape[] = {2, 2};
  float probabilities[2][3];
  const glowplug_tensor input = {
      .name = "points", .dtype = GLOWPLUG_FLOAT32, .rank = 2, .shape = shape, .data = points};
  const glowplug_output output = {.name = "probabilities", .buffer = probabilities, .capacity = sizeof probabilities};
  const glowplug_call call = {.inputs = &input, .input_count = 1, .outputs = &output, .output_count = 1};
  glowplug_result* result = NULL;
  check(glowplug_session_run(session, &call, &result));

  for (int i = 0; i < 2; ++i) printf("%.3f %.3f %.3f\n", probabilities[i][0], probabilities[i][1], probabilities[i][2]);
  glowplug_result_free(result);
  glowplug_session_free(session);
  return 0;
}
