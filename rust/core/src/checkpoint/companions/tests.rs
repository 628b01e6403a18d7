use super::companion_files;

/// Checks that of all the files, `weights` take exactly `kept` with them. Each is a list with spaces between its names.
#[track_caller]
fn check(weights: &str, is_whole_folder: bool, kept: &str, left_out: &str) {
    let [weights, kept, left_out] =
        [weights, kept, left_out].map(|names| names.split_whitespace().collect::<Vec<_>>());
    let listing = [&weights[..], &left_out, &kept].concat();
    assert_eq!(companion_files(&listing, &weights, is_whole_folder), kept);
}

#[test]
fn a_folder_keeps_its_parts_and_leaves_other_copies_of_the_weights() {
    check(
        "model.safetensors.index.json model-00001-of-00002.safetensors model-00002-of-00002.safetensors",
        true,
        "config.json tekken.json tokenizer.model.v3 LICENSE README.md modeling_x.py code/layers.py spiece.dict
         additional_chat_templates/tools.jinja projector.safetensors sparse_linear.pt model_head.pkl
         adapter_model.safetensors speech_tokenizer/config.json speech_tokenizer/model.safetensors voices/a.pt",
        ".gitattributes .git/config .cache/huggingface/x.json figures/plot.png tf_model.h5 flax_model.msgpack
         rust_model.ot consolidated.safetensors consolidated.00.pth consolidated.safetensors.index.json
         pytorch_model.bin.index.json pytorch_model-00001-of-00002.bin model.safetensors model.fp16.safetensors
         model.safetensors.index.fp16.json model_fp8.safetensors model.onnx model.onnx_data x-Q4_K_M.gguf
         adapter_model.bin onnx/config.json original/params.json original/consolidated.00.pth optimizer.pt
         rng_state_0.pth training_args.bin checkpoint-500/config.json v1/config.json v1/model.safetensors
         v1/code/x.py speech_tokenizer/pytorch_model.bin bf16/config.json",
    );
}

#[test]
fn modules_and_components_keep_the_one_copy_that_their_library_loads() {
    check(
        "pytorch_model.bin",
        true,
        "modules.json 1_Pooling/config.json 2_Dense/model.safetensors last/pytorch_model.bin",
        "2_Dense/pytorch_model.bin openvino/openvino_model.xml",
    );
    check(
        "all-in-one.safetensors",
        true,
        "model_index.json unet/diffusion_pytorch_model.bin vae/diffusion_pytorch_model.fp16.safetensors",
        "all-in-one.ckpt unet/diffusion_pytorch_model.fp16.safetensors unet/diffusion_flax_model.msgpack",
    );
}

#[test]
fn a_lone_file_takes_settings_and_no_neighbouring_weights() {
    check(
        "model.safetensors",
        false,
        "config.json LICENSE.txt modules.json 2_Dense/model.safetensors",
        "projector.safetensors other.gguf other.safetensors.index.json notes.docx photos/list.txt",
    );
}

#[test]
fn a_model_in_a_subfolder_takes_the_settings_at_the_root() {
    check(
        "unet/diffusion_pytorch_model.safetensors",
        true,
        "model_index.json unet/config.json",
        "all.safetensors unet/diffusion_pytorch_model.bin vae/config.json unet2/config.json",
    );
}
