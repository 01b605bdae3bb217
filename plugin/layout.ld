/* Keeps code that runs together on the same pages, because Linux maps 64 KiB around each instruction that faults.
 *
 * Each line gathers the functions that no earlier line has taken, by their mangled names. In those, an identifier
 * follows its length. A line that matches nothing does no harm. */
SECTIONS {
    .text.grouped : {
        /* Small functions that run for every model, though they are named after an operator or a part that does not. */
        *wasmedge_tract*(.text.*2Op6bodies* .text.*2Op10bodies_mut* .text.*2Op11has_effects* .text.*2Op*is_*)
        *wasmedge_tract*(.text.*2Op4pack* .text.*14spec_from_iter*5graph4Wire*)
        *wasmedge_tract*(.text.*7Matcher* .text.*6detect* .text.*8smallvec*8try_grow* .text.*5btree*10dying_next*)
        *wasmedge_tract*(.text.*7Handles* .text.*8BTreeMap*4Drop* .text.*3any*7type_id*)
        *(.text.*6RawVec*8grow_one* .text.*14box_new_uninit*)

        /* tract registers its kernels as the library is loaded. */
        *(.text.startup* .text.*6___ctor* .text.*9inventory*)

        /* A CPU runs one instruction set, and most models one kind of numbers. */
        *wasmedge_tract*(.text.*6Avx512*6Floats* .text.*6Floats*6Avx512*)
        *wasmedge_tract*(.text.*6Avx512*8Rescaled* .text.*8Rescaled*6Avx512*)
        *wasmedge_tract*(.text.*6Avx512*11Requantized* .text.*11Requantized*6Avx512*)
        *wasmedge_tract*(.text.*6Avx512*)
        *wasmedge_tract*(.text.*8Portable*)
        *wasmedge_tract*(.text.*8Rescaled*)
        *wasmedge_tract*(.text.*11Requantized*)
        *wasmedge_tract*(.text.*6Floats*)
        *wasmedge_tract*(.text.*4Avx2* .text.*4Neon*)

        /* What only some formats, models and guests need. */
        *wasmedge_tract_engine*(.text.*7rustfft* .text.*9transpose12out_of_place* .text.*3ops8spectral*)
        *wasmedge_tract_engine*(.text.*10tract_core* .text.*7ndarray* .text.*10tract_data* .text.*6stream*)
        *wasmedge_tract_engine*(.text.*4onnx*)
        *wasmedge_tract_engine*(.text.*10tensorflow* .text.*16tract_tensorflow* .text.*5prost*)
        *wasmedge_tract_engine*(.text.*3ops6search* .text.*3ops11suppression* .text.*3ops7combine* .text.*3ops7scatter*)
        *wasmedge_tract_engine*(.text.*3ops14range_quantize* .text.*3ops4list* .text.*3ops11interpolate*)
        *wasmedge_tract_engine*(.text.*3ops6matmul* .text.*3ops7permute* .text.*3ops6resize* .text.*3ops8generate*)
        *wasmedge_tract_engine*(.text.*3ops5meter8generate* .text.*3ops6random* .text.*3ops6sample* .text.*3ops5audio*)
        *wasmedge_tract_engine*(.text.*3ops10volumetric* .text.*3ops8resample* .text.*3ops6unpool* .text.*8metadata*)
        *wasmedge_tract_engine*(.text.*3ops4cast3map* .text.*3ops6binary*3zip* .text.*3ops6binary7try_zip*)
        *wasmedge_tract_engine*(.text.*3ops9recurrent* .text.*6tflite9recurrent* .text.*3ops9attention*)
        *wasmedge_tract.*(.text.*5model3own* .text.*7wasi_nn* .text.*14wasmedge_tract5image*)
        *wasmedge_tract*(.text.*4sort*9quicksort* .text.*4sort*18small_sort* .text.*4sort*5drift*)
        *wasmedge_tract*(.text.*3fmt5Debug* .text.*4info*12Quantization*3map*)
        *libstd-*(.text.*5gimli* .text.*9addr2line* .text.*9backtrace* .text.*12backtrace_rs* .text.*3net*)

        /* The way from a guest's call to a kernel. */
        *wasmedge_tract.*(.text.*)
        *wasmedge_tract_engine*(.text.*) *wasmedge_tract_kernels*(.text.*)
        *libstd-*(.text.*) *libcore-*(.text.*) *liballoc-*(.text.*) *libstd_detect-*(.text.*)
        *libcompiler_builtins-*(.text.*) *libhighway-*(.text.*) *libflatbuffers-*(.text.*)
    }
} INSERT BEFORE .text;
