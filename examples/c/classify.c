// Prints the three best classes of a photo, with the labels that are packed in the model: classify MODEL PHOTO
//
// Any compiler for wasm32-wasip1 builds it. docs/host-functions.md has the command, and describes the replies.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wasmedge_tract.h"

// Bytes that are read from the front.
typedef struct {
  char *data;
  size_t len;
} Bytes;

static void fail(const char *what, const char *subject) {
  fprintf(stderr, "%s%s\n", what, subject);
  exit(1);
}

static void *resize(void *buffer, size_t len) {
  if (!(buffer = realloc(buffer, len))) fail("out of memory", "");
  return buffer;
}

static Bytes take(Bytes *from, size_t len) {
  if (len > from->len) fail("the host's reply is cut short", "");
  *from = (Bytes){from->data + len, from->len - len};
  return (Bytes){from->data - len, len};
}

static uint32_t take_u32(Bytes *from) {
  uint32_t value;
  memcpy(&value, take(from, 4).data, 4);
  return value;
}

// A text, or a list whose items have this size.
static Bytes take_list(Bytes *from, size_t size) { return take(from, size * take_u32(from)); }

// Names come from the model's file, so control characters are not let through to the terminal.
static void print(FILE *to, Bytes text) {
  const unsigned char *bytes = (unsigned char *)text.data;
  for (size_t at = 0; at < text.len; at++) {
    int is_c1 = bytes[at] == 0xc2 && at + 1 < text.len && bytes[at + 1] < 0xa0;
    fputc(is_c1 || bytes[at] < ' ' || bytes[at] == 0x7f ? '?' : bytes[at], to);
    at += is_c1;
  }
}

static void check(uint32_t status);

// Calls a function that ends in a reply: once to learn its size, and once to get it. The buffer lasts until the exit.
#define ASK(reply, function, ...)                                        \
  Bytes reply = {0};                                                     \
  check(function(__VA_ARGS__ __VA_OPT__(, ) NULL, 0, &reply.len));       \
  reply.data = resize(NULL, reply.len);                                  \
  check(function(__VA_ARGS__ __VA_OPT__(, ) reply.data, reply.len, &reply.len))

static void check(uint32_t status) {
  if (status == 0) return;
  ASK(error, tract_last_error);
  take_u32(&error);
  print(stderr, take_list(&error, 1));
  fail("", "");
}

static Bytes read_file(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file) fail("a guest sees only wasmedge's --dir folders, and cannot open ", path);
  Bytes all = {0};
  for (size_t capacity = 1 << 16; !feof(file); capacity += capacity / 2) {
    all.data = resize(all.data, capacity);
    all.len += fread(all.data + all.len, 1, capacity - all.len, file);
    if (ferror(file)) fail("cannot read ", path);
  }
  fclose(file);
  return all;
}

// The name of the first tensor in a list, which is taken whole.
static Bytes first_name(Bytes *from) {
  Bytes first = {0};
  for (uint32_t count = take_u32(from), index = 0; index < count; index++) {
    Bytes name = take_list(from, 1);
    if (index == 0) first = name;
    take(from, 8);       // The type, and whether the rank is known.
    take_list(from, 8);  // The shape.
    take_list(from, 4);  // The scales,
    take_list(from, 4);  // the zero points
    take(from, 4);       // and their axis.
  }
  return first;
}

// `ends` tells where each label ends in `joined`.
static Bytes label_of(uint32_t index, Bytes ends, Bytes joined) {
  uint32_t start = 0, end = 0;
  for (uint32_t passed = 0; passed <= index; passed++) start = end, end = take_u32(&ends);
  take(&joined, start);
  return take(&joined, end - start);
}

int main(int argc, char *argv[]) {
  if (argc != 3) fail("usage: classify MODEL PHOTO", "");
  Bytes file = read_file(argv[1]), photo = read_file(argv[2]);

  uint32_t upload, session, mapping[6];
  check(tract_upload_create(&upload));
  check(tract_upload_append(upload, "", 0, file.data, file.len));
  check(tract_session_create(upload, NULL, 0, &session));
  check(tract_upload_delete(upload));

  ASK(model, tract_session_describe, session);
  take(&model, 12);  // The format and the size.
  Bytes input = first_name(&model);
  Bytes output = first_name(&model);

  check(tract_feed_image(photo.data, photo.len, NULL, 0, 0, 0, session, input.data, input.len, mapping));
  check(tract_run(session, NULL, 0, NULL, 0));

  ASK(labels, tract_output_labels, session, output.data, output.len);
  Bytes ends = take_list(&labels, 4);
  Bytes joined = take_list(&labels, 1);
  ASK(best, tract_output_top_k, session, output.data, output.len, 3);
  // Labels of another number would misname the classes.
  int has_labels = take_u32(&best) == ends.len / 4;
  if (take_u32(&best) != 1) fail("the model gives no single row of scores", "");
  for (uint32_t left = take_u32(&best); left > 0; left--) {
    uint32_t index = take_u32(&best);
    float score;
    memcpy(&score, take(&best, 4).data, 4);
    if (has_labels) {
      print(stdout, label_of(index, ends, joined));
    } else {
      printf("class %u", index);
    }
    printf("\t%.3f\n", score);
  }
  check(tract_session_delete(session));
}
