//! The contents of one variable: from the value of `--arg`, and to the file of `--out`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hal_wgsl::front::{BindingInfo, Layout, Space};

use super::npy::{self, Array};
use super::placement::Placement;
use super::{dtype, layout};
use crate::number::Number;
use crate::output;

pub(super) struct Contents {
    /// As the shader sees them before the launch. Their size suits the variable.
    pub(super) bytes: Vec<u8>,
    origin: Origin,
}

/// What decides the dtype and the shape of an output, besides the variable's type.
enum Origin {
    Bytes,
    /// The shape that the elements were given.
    Zeros(Vec<u64>),
    Array(Array, Placement),
}

impl Contents {
    /// `value` is a path, or a short form unless a file has that name.
    pub(super) fn read(binding: &BindingInfo, value: &str) -> Result<Self> {
        let path = Path::new(value);
        if !path.is_file() {
            if value == "zeros" {
                return Self::zeros(binding, &[]);
            }
            if let Some(shape) = value.strip_prefix("zeros:") {
                let shape: Result<Vec<_>, _> = shape.split([',', 'x']).map(str::parse).collect();
                let shape = shape.ok().context("`zeros:` takes a count, or a shape such as 4x3")?;
                return Self::zeros(binding, &shape);
            }
            if let Some(numbers) = value.split(',').map(Number::parse).collect::<Option<Vec<_>>>() {
                return Self::numbers(binding, &numbers);
            }
        }
        let file = std::fs::read(path).with_context(|| format!("cannot read {value}"))?;
        Self::file(binding, path, file).with_context(|| value.to_owned())
    }

    fn file(binding: &BindingInfo, path: &Path, file: Vec<u8>) -> Result<Self> {
        if npy::is_npy(path) {
            let array = Array::parse(file)?;
            let (placement, bytes) = Placement::of(&array, binding)?;
            return Ok(Self {
                bytes: fit(binding, bytes)?,
                origin: Origin::Array(array, placement),
            });
        }
        if file.starts_with(npy::MAGIC) || path.extension().is_some_and(|it| it == "npz") {
            output::complain(format_args!(
                "warning: {} seems to be NumPy's, but is taken as raw bytes since it does not end in .npy",
                path.display()
            ));
        }
        Ok(Self { bytes: fit(binding, file)?, origin: Origin::Bytes })
    }

    /// `shape` counts the elements of an array. It may be empty if the type fixes the size.
    pub(super) fn zeros(binding: &BindingInfo, shape: &[u64]) -> Result<Self> {
        let count = shape.iter().try_fold(1u64, |count, length| count.checked_mul(*length));
        let count = count.context("the count is too large")?;
        let size = match (binding.stride, &binding.layout) {
            (Some(_), _) if shape.is_empty() => bail!("it has no fixed size, so write zeros:COUNT"),
            (Some(stride), _) => u128::from(count) * u128::from(stride),
            (None, _) if shape.is_empty() => 0,
            (None, layout) => {
                let length = if let Layout::Array { count, .. } = layout { *count } else { None };
                let length = u64::from(length.unwrap_or(1));
                ensure!(
                    count == length,
                    "it has {length} elements, not {count}; write just `zeros`"
                );
                0
            }
        };
        let size = size + u128::from(binding.fixed_size);
        let zeros = |size| bytemuck::allocation::try_zeroed_vec(size).ok();
        let bytes = usize::try_from(size).ok().and_then(zeros);
        let bytes = bytes.with_context(|| format!("there is no memory for {size} bytes"))?;
        Ok(Self { bytes, origin: Origin::Zeros(shape.to_vec()) })
    }

    fn numbers(binding: &BindingInfo, numbers: &[Number]) -> Result<Self> {
        let (given, fixed) = (numbers.len(), layout::count(&binding.layout));
        let each = layout::count_per_element(&binding.layout);
        let Some(rest) = given.checked_sub(fixed).filter(|rest| rest.is_multiple_of(each)) else {
            bail!("it takes {}, and got {given}", amount(fixed, each, "numbers"));
        };
        let length = rest.checked_div(each).unwrap_or(0);
        let size = binding.fixed_size as usize + length * binding.stride.unwrap_or(0) as usize;
        let mut bytes = vec![0; size];
        for (number, (offset, scalar)) in
            numbers.iter().zip(layout::offsets(&binding.layout, length))
        {
            number.store(scalar, &mut bytes[offset..])?;
        }
        Ok(Self { bytes, origin: Origin::Bytes })
    }

    /// What the file at `path` should hold, now that the variable holds `bytes`.
    pub(super) fn save(
        &self,
        binding: &BindingInfo,
        bytes: Vec<u8>,
        path: &Path,
    ) -> Result<Vec<u8>> {
        if !npy::is_npy(path) {
            return Ok(bytes);
        }
        if let Origin::Array(Array { dtype, shape, data }, placement) = &self.origin {
            let mut array =
                Array { dtype: dtype.clone(), shape: shape.clone(), data: data.clone() };
            placement.gather(&bytes, &mut array.data);
            return array.into_file();
        }
        let (dtype, mut shape) = dtype::describing(&binding.layout, bytes.len());
        if let (Origin::Zeros(given), Layout::Array { .. }) = (&self.origin, &binding.layout)
            && !given.is_empty()
        {
            shape.splice(..1, given.iter().copied());
        }
        Array { dtype, shape, data: bytes }.into_file()
    }
}

/// Refuses a size that the variable cannot have, and adds or removes padding at the end.
fn fit(binding: &BindingInfo, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    let (given, fixed) = (bytes.len(), binding.fixed_size as usize);
    let stride = binding.stride.unwrap_or(0) as usize;
    let fits = if stride > 0 {
        given.checked_sub(fixed).is_some_and(|rest| rest.is_multiple_of(stride))
    } else if given > fixed {
        // Programs for WebGPU commonly pad a uniform to 16 bytes.
        binding.space != Space::Storage
            && given == fixed.next_multiple_of(16)
            && bytes[fixed..].iter().all(|byte| *byte == 0)
    } else {
        given >= binding.layout.data_end() as usize
    };
    ensure!(
        fits,
        "it has {given} bytes, and the variable takes {}",
        amount(fixed, stride, "bytes")
    );
    if stride == 0 {
        bytes.resize(fixed, 0);
    }
    Ok(bytes)
}

fn amount(fixed: usize, each: usize, unit: &str) -> String {
    match (fixed, each) {
        (_, 0) => format!("{fixed} {unit}"),
        (0, _) => format!("{each} {unit} for each element"),
        _ => format!("{fixed} {unit} and then {each} for each element"),
    }
}
