;; A guest with no SDK, written from docs/host-functions.md. It runs tests/models/affine.tflite on [1, -2, 3],
;; and exits with the sum of the results, 3 + 1 + 7. A failure exits with 100 plus its status.
(module
  (import "wasi_snapshot_preview1" "path_open"
    (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (import "wasmedge_tensorflowlite" "tract_upload_create" (func $upload_create (param i32) (result i32)))
  (import "wasmedge_tensorflowlite" "tract_upload_append" (func $upload_append (param i32 i32 i32 i32 i32) (result i32)))
  (import "wasmedge_tensorflowlite" "tract_upload_delete" (func $upload_delete (param i32) (result i32)))
  (import "wasmedge_tensorflowlite" "tract_session_create" (func $session_create (param i32 i32 i32 i32) (result i32)))
  (import "wasmedge_tensorflowlite" "tract_session_delete" (func $session_delete (param i32) (result i32)))
  (import "wasmedge_tensorflowlite" "tract_run" (func $run (param i32 i32 i32 i32 i32) (result i32)))

  (memory (export "memory") 1)
  ;; 0: the file, 4: the model's length, 8: the upload, 12: the session
  (data (i32.const 16) "\00\04\00\00\00\f0\00\00")              ;; where WASI reads the model to: address 1024
  (data (i32.const 24) "xy")
  (data (i32.const 32) "\00\00\80\3f\00\00\00\c0\00\00\40\40")  ;; x = [1, -2, 3]; y follows at 44
  ;; Two buffer records: the name's address and length, the type (1 is float32), the data's address and length.
  (data (i32.const 64) "\18\00\00\00\01\00\00\00\01\00\00\00\20\00\00\00\0c\00\00\00")
  (data (i32.const 84) "\19\00\00\00\01\00\00\00\01\00\00\00\2c\00\00\00\0c\00\00\00")
  (data (i32.const 128) "affine.tflite")

  (func $check (param $status i32)
    (if (local.get $status) (then (call $exit (i32.add (local.get $status) (i32.const 100))))))

  ;; Opens the model for reading in one of the two folders that the tests give a guest.
  (func $open (param $folder i32) (result i32)
    (call $path_open (local.get $folder) (i32.const 0) (i32.const 128) (i32.const 13) (i32.const 0)
      (i64.const 2) (i64.const 0) (i32.const 0) (i32.const 0)))

  (func (export "_start")
    (if (call $open (i32.const 3)) (then (call $check (call $open (i32.const 4)))))
    (call $check (call $fd_read (i32.load (i32.const 0)) (i32.const 16) (i32.const 1) (i32.const 4)))

    (call $check (call $upload_create (i32.const 8)))
    (call $check (call $upload_append (i32.load (i32.const 8))
      (i32.const 0) (i32.const 0) (i32.const 1024) (i32.load (i32.const 4))))
    (call $check (call $session_create (i32.load (i32.const 8)) (i32.const 0) (i32.const 0) (i32.const 12)))
    (call $check (call $upload_delete (i32.load (i32.const 8))))

    (call $check (call $run (i32.load (i32.const 12)) (i32.const 64) (i32.const 1) (i32.const 84) (i32.const 1)))
    (call $check (call $session_delete (i32.load (i32.const 12))))
    (call $exit (i32.trunc_f32_s
      (f32.add (f32.load (i32.const 44)) (f32.add (f32.load (i32.const 48)) (f32.load (i32.const 52))))))))
