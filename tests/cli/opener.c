/* A host that opens WasmEdge outside the global scope, as crun does: opener LIBRARY ARGS...
 *
 * LIBRARY is embedder.c, built as a shared library that needs libwasmedge. Its `main` gets the arguments. */

#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char *argv[]) {
  void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!library || dlsym(RTLD_DEFAULT, "WasmEdge_VersionGetMajor")) {
    fprintf(stderr, "opener: %s\n", library ? "WasmEdge is in the global scope" : dlerror());
    return 1;
  }
  return ((int (*)(int, char *[]))dlsym(library, "main"))(argc - 1, argv + 1);
}
