/* A host that embeds WasmEdge: embedder THREADS VMS FOLDER GUEST ARGS...
 *
 * Each thread runs the guest in VMS new VMs, one after another, and keeps each alive until the next has finished.
 * FOLDER is as for `wasmedge --dir`. It prints the peak resident memory in KiB, and exits with 1 if any guest fails. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <wasmedge/wasmedge.h>

static int vms, guest_argc;
static const char *folder, *const *guest_argv;
static WasmEdge_ASTModuleContext *guest;

static void require(bool holds, const char *what) {
  if (!holds) {
    fprintf(stderr, "embedder: %s\n", what);
    _Exit(1);
  }
}

static void *serve(void *unused) {
  WasmEdge_ConfigureContext *configuration = WasmEdge_ConfigureCreate();
  WasmEdge_ConfigureAddHostRegistration(configuration, WasmEdge_HostRegistration_Wasi);
  WasmEdge_String start = WasmEdge_StringWrap("_start", 6);
  WasmEdge_VMContext *previous = NULL;
  for (int turn = 0; turn < vms; turn++) {
    WasmEdge_VMContext *vm = WasmEdge_VMCreate(configuration, NULL);
    WasmEdge_ModuleInstanceContext *wasi = WasmEdge_VMGetImportModuleContext(vm, WasmEdge_HostRegistration_Wasi);
    WasmEdge_ModuleInstanceInitWASI(wasi, guest_argv, guest_argc, NULL, 0, &folder, 1);
    WasmEdge_Result result = WasmEdge_VMRunWasmFromASTModule(vm, guest, start, NULL, 0, NULL, 0);
    require(WasmEdge_ResultOK(result) && WasmEdge_ModuleInstanceWASIGetExitCode(wasi) == 0, "the guest failed");
    WasmEdge_VMDelete(previous);
    previous = vm;
  }
  WasmEdge_VMDelete(previous);
  WasmEdge_ConfigureDelete(configuration);
  return unused;
}

int main(int argc, const char *argv[]) {
  require(argc > 4, "too few arguments");
  int count = atoi(argv[1]);
  vms = atoi(argv[2]);
  folder = argv[3];
  guest_argc = argc - 4;
  guest_argv = argv + 4;

  /* The default paths would add wasi_logging, with which WasmEdge 0.14.1 crashes once VMs overlap like this. */
  WasmEdge_PluginLoadFromPath(getenv("WASMEDGE_PLUGIN_PATH"));
  WasmEdge_Result loaded = WasmEdge_LoaderParseFromFile(WasmEdge_LoaderCreate(NULL), &guest, guest_argv[0]);
  require(WasmEdge_ResultOK(loaded), "cannot load the guest");
  /* Validation annotates the module, so it is done once before the threads share it. */
  require(WasmEdge_ResultOK(WasmEdge_ValidatorValidate(WasmEdge_ValidatorCreate(NULL), guest)), "the guest is invalid");

  pthread_t threads[count];
  for (int index = 0; index < count; index++) require(!pthread_create(&threads[index], NULL, serve, NULL), "no thread");
  for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);

  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld\n", usage.ru_maxrss);
  return 0;
}
