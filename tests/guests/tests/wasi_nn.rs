//! Guests on the published `wasi-nn` crate. Its two releases number the tensor types differently.

macro_rules! tests_on {
    ($release:ident) => {
        mod $release {
            use ::$release::{ExecutionTarget, Graph, GraphBuilder, GraphEncoding, TensorType};
            use guest_tests::{path, read};

            fn lite() -> GraphBuilder {
                GraphBuilder::new(GraphEncoding::TensorflowLite, ExecutionTarget::CPU)
            }

            fn graph(name: &str) -> Graph {
                lite().build_from_files([path(name)]).unwrap()
            }

            #[track_caller]
            fn assert_errno<T>(outcome: Result<T, ::$release::Error>, errno: &str) {
                assert_eq!(format!("{:?}", outcome.err().unwrap()), format!("BackendError({errno})"));
            }

            #[test]
            fn floats_run_at_any_batch_size() {
                let graph = graph("affine.tflite");
                let (mut context, mut y) = (graph.init_execution_context().unwrap(), [9f32; 7]);
                context.set_input(0, TensorType::F32, &[2, 3], [-1f32, 0.0, 1.0, 2.0, 3.0, 4.0]).unwrap();
                context.compute().unwrap();
                assert_eq!(context.get_output(0, &mut y).unwrap(), 24);
                assert_eq!(y, [1.0, 1.0, 3.0, 5.0, 7.0, 9.0, 9.0]);
            }

            #[test]
            fn onnx_has_its_own_encoding() {
                let graph = lite().encoding(GraphEncoding::Onnx).build_from_files([path("onnx/affine.onnx")]).unwrap();
                let (mut context, mut y) = (graph.init_execution_context().unwrap(), [9f32; 3]);
                context.set_input(0, TensorType::F32, &[1, 3], [-1f32, 0.0, 1.0]).unwrap();
                context.compute().unwrap();
                context.get_output(0, &mut y).unwrap();
                assert_eq!(y, [-1.0, 1.0, 3.0]);
                assert_errno(lite().build_from_files([path("onnx/affine.onnx")]), "InvalidArgument");
            }

            #[test]
            fn bytes_are_understood() {
                let graph = graph("colors.tflite");
                let (mut context, mut scores) = (graph.init_execution_context().unwrap(), [9u8; 3]);
                context.set_input(0, TensorType::U8, &[1, 8, 8, 3], [0u8, 255, 0].repeat(64)).unwrap();
                context.compute().unwrap();
                context.get_output(0, &mut scores).unwrap();
                assert_eq!(scores, [0, 255, 0]);
            }

            #[test]
            fn each_context_has_its_own_state() {
                let graph = graph("running_total.tflite");
                let mut contexts = [(); 2].map(|()| graph.init_execution_context().unwrap());
                for (context, x, expected) in [(0, 1f32, 1f32), (1, 10.0, 10.0), (0, 2.0, 3.0)] {
                    let (context, mut total) = (&mut contexts[context], [0f32]);
                    context.set_input(0, TensorType::F32, &[1], [x]).unwrap();
                    context.compute().unwrap();
                    context.get_output(0, &mut total).unwrap();
                    assert_eq!(total, [expected]);
                }
            }

            #[test]
            fn the_first_subgraph_runs_whatever_its_signature() {
                let graph = graph("ledger.tflite");
                let (mut context, mut total) = (graph.init_execution_context().unwrap(), [0f32]);
                context.set_input(0, TensorType::F32, &[1], [2.5f32]).unwrap();
                context.compute().unwrap();
                context.get_output(0, &mut total).unwrap();
                assert_eq!(total, [12.5]);
            }

            #[test]
            fn a_tensor_that_does_not_fit_the_model_is_refused() {
                let graph = graph("affine.tflite");
                let (mut context, x) = (graph.init_execution_context().unwrap(), [1f32; 3]);
                assert_errno(context.set_input(1, TensorType::F32, &[1, 3], x), "InvalidArgument");
                assert_errno(context.set_input(0, TensorType::I32, &[1, 3], x), "InvalidArgument");
                for shape in [&[3, 1][..], &[3], &[2, 3]] {
                    assert_errno(context.set_input(0, TensorType::F32, shape, x), "InvalidArgument");
                }
                assert_errno(context.compute(), "Busy");
                assert_errno(context.get_output(0, &mut [0f32; 3]), "InvalidArgument");

                context.set_input(0, TensorType::F32, &[1, 3], x).unwrap();
                context.compute().unwrap();
                assert_errno(context.get_output(0, &mut [0f32; 2]), "InvalidArgument");
                assert_errno(context.get_output(1, &mut [0f32; 3]), "InvalidArgument");
            }

            #[test]
            fn what_cannot_run_is_refused() {
                let model = read("affine.tflite");
                assert_errno(lite().build_from_bytes([&model[..100]]), "InvalidArgument");
                assert_errno(lite().build_from_bytes([&model, &model]), "InvalidArgument");
                assert_errno(lite().gpu().build_from_bytes([&model]), "InvalidArgument");
                assert_errno(lite().encoding(GraphEncoding::Onnx).build_from_bytes([&model]), "InvalidArgument");
                assert_errno(graph("unsupported.tflite").init_execution_context(), "Busy");
            }
        }
    };
}

tests_on!(wasi_nn_0_4);
tests_on!(wasi_nn_0_6);
