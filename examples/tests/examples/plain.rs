//! GPT-2 in plain Rust and double precision, straight from the file's layout.

use std::f64::consts::{PI, SQRT_2};

use crate::tiny::{LAYERS, Tiny};

type Vector = Vec<f64>;

impl Tiny {
    /// The last layer's output at each position.
    pub(crate) fn states(&self, tokens: &[u32]) -> Vec<Vector> {
        let embed = |(position, &token): (usize, &u32)| {
            add(&self.row("wte.weight", token as usize), &self.row("wpe.weight", position))
        };
        let mut states: Vec<_> = tokens.iter().enumerate().map(embed).collect();
        for layer in 0..LAYERS {
            let name = |part: &str| format!("h.{layer}.{part}");
            let mut seen = Vec::new();
            for x in &mut states {
                seen.push(self.linear(&name("attn.c_attn"), &self.norm(&name("ln_1"), x)));
                *x = add(x, &self.linear(&name("attn.c_proj"), &self.attend(layer, &seen)));
                let inner = self.linear(&name("mlp.c_fc"), &self.norm(&name("ln_2"), x));
                let inner: Vector = inner.into_iter().map(|x| self.activate(x)).collect();
                *x = add(x, &self.linear(&name("mlp.c_proj"), &inner));
            }
        }
        states
    }

    pub(crate) fn logits(&self, state: &[f64]) -> Vector {
        let is_untied = self.config["tie_word_embeddings"] == false;
        let table = &self.tensors[if is_untied { "lm_head.weight" } else { "wte.weight" }].1;
        let x = self.norm("ln_f", state);
        let logit = |row: &[f32]| row.iter().zip(&x).map(|(w, x)| f64::from(*w) * x).sum();
        table.chunks(self.width).map(logit).collect()
    }

    fn row(&self, name: &str, index: usize) -> Vector {
        let (shape, elements) = &self.tensors[name];
        let mut rows = elements.chunks(*shape.last().unwrap());
        rows.nth(index).unwrap().iter().map(|&x| x.into()).collect()
    }

    fn norm(&self, name: &str, x: &[f64]) -> Vector {
        let mean = x.iter().sum::<f64>() / self.width as f64;
        let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / self.width as f64;
        let deviation =
            (variance + self.config["layer_norm_epsilon"].as_f64().unwrap_or(1e-5)).sqrt();
        let gain = self.row(&format!("{name}.weight"), 0);
        let scaled: Vector =
            x.iter().zip(gain).map(|(x, gain)| (x - mean) / deviation * gain).collect();
        add(&scaled, &self.row(&format!("{name}.bias"), 0))
    }

    fn linear(&self, name: &str, x: &[f64]) -> Vector {
        let mut out = self.row(&format!("{name}.bias"), 0);
        for (x, row) in x.iter().zip(self.tensors[&format!("{name}.weight")].1.chunks(out.len())) {
            out.iter_mut().zip(row).for_each(|(out, w)| *out += x * f64::from(*w));
        }
        out
    }

    /// `seen` has each position's query, key and value, up to the one that attends.
    fn attend(&self, layer: usize, seen: &[Vector]) -> Vector {
        let (query, width) = (seen.last().unwrap(), self.width);
        let head_width = width / self.heads;
        let mut scale = 1.0;
        if self.config["scale_attn_weights"] != false {
            scale /= (head_width as f64).sqrt();
        }
        if self.config["scale_attn_by_inverse_layer_idx"] == true {
            scale /= (layer + 1) as f64;
        }
        let head = |start: usize| {
            let columns = start..start + head_width;
            let score = |x: &Vector| columns.clone().map(|i| query[i] * x[width + i]).sum::<f64>();
            let shares: Vector = seen.iter().map(|x| (scale * score(x)).exp()).collect();
            let total: f64 = shares.iter().sum();
            columns.map(move |i| {
                shares.iter().zip(seen).map(|(s, x)| s / total * x[2 * width + i]).sum()
            })
        };
        (0..width).step_by(head_width).flat_map(head).collect()
    }

    fn activate(&self, x: f64) -> f64 {
        match self.config["activation_function"].as_str() {
            Some("relu") => x.max(0.0),
            Some("gelu") => 0.5 * x * (1.0 + libm::erf(x / SQRT_2)),
            _ => 0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        }
    }
}

fn add(a: &[f64], b: &[f64]) -> Vector {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}
