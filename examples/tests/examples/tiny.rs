//! A random model, small enough for a debug build, and the folder that holds it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use half::{bf16, f16};
use safetensors::Dtype;
use serde_json::{Value, json};
use tempfile::TempDir;

// No size fills a whole number of vectors or groups, and the head is large enough for threads.
pub(crate) const VOCABULARY: usize = 3201;
pub(crate) const CONTEXT: usize = 72;
pub(crate) const LAYERS: usize = 3;
pub(crate) const INNER: usize = 67;

pub(crate) struct Tiny {
    pub(crate) config: Value,
    pub(crate) width: usize,
    pub(crate) heads: usize,
    /// Shapes and elements by name. Every element is exact in `dtype`.
    pub(crate) tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
    pub(crate) dtype: Dtype,
    pub(crate) prefix: &'static str,
    /// The data's distance from a multiple of 8 in the file.
    pub(crate) misalignment: usize,
    pub(crate) shards: usize,
}

impl Tiny {
    pub(crate) fn new(dtype: Dtype) -> Self {
        Self::shaped(dtype, 45, 3)
    }

    pub(crate) fn shaped(dtype: Dtype, width: usize, heads: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(7);
        let mut tensors = BTreeMap::new();
        let mut add = |name: String, shape: &[usize], mean: f32| {
            let element = |index| {
                // Some are subnormal as f16.
                let spread = if index % 50 == 49 { 1e-4 } else { 0.6 };
                let x = mean + (random.f32() - 0.5) * spread;
                match dtype {
                    Dtype::F16 => f16::from_f32(x).to_f32(),
                    Dtype::BF16 => bf16::from_f32(x).to_f32(),
                    _ => x,
                }
            };
            tensors
                .insert(name, (shape.to_vec(), (0..shape.iter().product()).map(element).collect()));
        };
        for (name, rows) in [("wte", VOCABULARY), ("lm_head", VOCABULARY), ("wpe", CONTEXT)] {
            add(format!("{name}.weight"), &[rows, width], 0.0);
        }
        let mut module = |name: &str, shape: &[usize]| {
            add(format!("{name}.weight"), shape, if shape.len() == 1 { 1.0 } else { 0.0 });
            add(format!("{name}.bias"), &shape[shape.len() - 1..], 0.0);
        };
        module("ln_f", &[width]);
        for layer in 0..LAYERS {
            module(&format!("h.{layer}.ln_1"), &[width]);
            module(&format!("h.{layer}.ln_2"), &[width]);
            module(&format!("h.{layer}.attn.c_attn"), &[width, 3 * width]);
            module(&format!("h.{layer}.attn.c_proj"), &[width, width]);
            module(&format!("h.{layer}.mlp.c_fc"), &[width, INNER]);
            module(&format!("h.{layer}.mlp.c_proj"), &[INNER, width]);
        }
        let config = json!({
            "model_type": "gpt2", "vocab_size": VOCABULARY, "n_positions": CONTEXT,
            "n_embd": width, "n_inner": INNER, "n_head": heads, "n_layer": LAYERS,
        });
        Self { config, width, heads, tensors, dtype, prefix: "", misalignment: 0, shards: 1 }
    }

    /// Letters are tokens 0 to 25, and each later token `N` reads `<N>`.
    pub(crate) fn save(&self) -> TempDir {
        let folder = TempDir::new().unwrap();
        let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
        write("config.json", &self.config.to_string());
        let vocabulary: BTreeMap<_, _> =
            (0..VOCABULARY as u32).map(|id| (text_of(id), id)).collect();
        write("vocab.json", &json!(vocabulary).to_string());
        write("merges.txt", "#version: 0.2\n");

        let names: Vec<_> = self.tensors.keys().collect();
        if self.shards == 1 {
            self.save_tensors(&names, &folder.path().join("model.safetensors"));
            return folder;
        }
        let mut files = BTreeMap::new();
        for (index, names) in names.chunks(names.len().div_ceil(self.shards)).enumerate() {
            let file = format!("model-{index}.safetensors");
            self.save_tensors(names, &folder.path().join(&file));
            files.extend(names.iter().map(|name| (*name, file.clone())));
        }
        write("model.safetensors.index.json", &json!({ "weight_map": files }).to_string());
        folder
    }

    /// The safetensors crate would always align the data.
    fn save_tensors(&self, names: &[&String], path: &Path) {
        let (mut header, mut data) = (json!({}), Vec::new());
        for name in names {
            let ((shape, elements), start) = (&self.tensors[*name], data.len());
            for &x in elements {
                match self.dtype {
                    Dtype::F16 => data.extend(f16::from_f32(x).to_le_bytes()),
                    Dtype::BF16 => data.extend(bf16::from_f32(x).to_le_bytes()),
                    _ => data.extend(x.to_le_bytes()),
                }
            }
            let prefix = if name.starts_with("lm_head") { "" } else { self.prefix };
            header[format!("{prefix}{name}")] =
                json!({ "dtype": self.dtype, "shape": shape, "data_offsets": [start, data.len()] });
        }
        let mut header = header.to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8) + self.misalignment, b' ');
        fs::write(path, [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat())
            .unwrap();
    }
}

pub(crate) fn text_of(token: u32) -> String {
    ('a'..='z').nth(token as usize).map_or_else(|| format!("<{token}>"), String::from)
}
