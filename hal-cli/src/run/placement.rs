//! Where the numbers of a NumPy array go in a variable.
//!
//! An array is usually the variable's memory as it is. But NumPy leaves out padding that WGSL has,
//! as in an array of shape (n, 3) for `array<vec3f>` or in a structured dtype. If each row or record
//! has exactly the scalars of one element, they are moved to their offsets, and back for an output.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use hal_wgsl::front::{BindingInfo, Layout, Scalar, Space};
use npyz::DType;

use super::dtype::{self, Kind, Leaf};
use super::layout;
use super::npy::Array;
use crate::output;

pub(super) enum Placement {
    /// The array is the variable's memory.
    Image,
    /// Each row of the array is one element.
    Rows(Rows),
    /// A uniform has the values of the array, in its own types.
    Converted,
}

pub(super) struct Rows {
    row_size: usize,
    stride: usize,
    /// Each number in a row, and its offset in an element.
    moves: Vec<(Leaf, usize)>,
}

impl Placement {
    /// Places the array, and gives the variable's bytes.
    pub(super) fn of(array: &Array, binding: &BindingInfo) -> Result<(Self, Vec<u8>)> {
        let (element, stride) = match &binding.layout {
            Layout::Array { element, stride, .. } => (&**element, *stride as usize),
            whole => (whole, binding.fixed_size as usize),
        };
        check_order(&array.dtype, element)?;
        let leaves = array.leaves()?;
        if let Some(bytes) = convert(array, &leaves, binding)? {
            return Ok((Self::Converted, bytes));
        }
        if let Some(rows) = Rows::find(array, &leaves, element, stride) {
            let bytes = rows.spread(&array.data);
            return Ok((Self::Rows(rows), bytes));
        }
        match array.dtype {
            DType::Record(_) => check_record(array, &leaves, &binding.layout)?,
            _ => leaves.first().map_or(Ok(()), |leaf| check_plain(array, leaf, binding))?,
        }
        Ok((Self::Image, array.data.clone()))
    }

    /// Updates the data of the array that was placed, from the variable's bytes.
    pub(super) fn gather(&self, bytes: &[u8], data: &mut [u8]) {
        match self {
            Self::Image => {
                let common = bytes.len().min(data.len());
                data[..common].copy_from_slice(&bytes[..common]);
            }
            Self::Rows(Rows { row_size, stride, moves }) => {
                for (row, element) in data.chunks_mut(*row_size).zip(bytes.chunks(*stride)) {
                    for (leaf, offset) in moves {
                        row[leaf.range()].copy_from_slice(&element[*offset..][..leaf.size]);
                    }
                }
            }
            Self::Converted => {}
        }
    }
}

impl Rows {
    /// Finds rows that have the scalars of `element`, but not at its offsets.
    fn find(array: &Array, leaves: &[Leaf], element: &Layout, stride: usize) -> Option<Self> {
        let items = match array.dtype {
            DType::Record(_) => 1,
            _ if array.shape.ends_with(&layout::dimensions(element)?) => layout::count(element),
            _ => return None,
        };
        let is_fixed = layout::count_per_element(element) == 0;
        if !is_fixed || array.data.is_empty() || items * leaves.len() != layout::count(element) {
            return None;
        }
        let (item_size, mut moves) = (array.item_size(), Vec::new());
        for (leaf, (offset, scalar)) in repeat(leaves, item_size).zip(layout::offsets(element, 0)) {
            if leaf.size != scalar.size() as usize || !leaf.fits(scalar) {
                return None;
            }
            moves.push((leaf, offset));
        }
        let row_size = items * item_size;
        let is_image = row_size == stride && moves.iter().all(|(leaf, to)| leaf.offset == *to);
        (!is_image).then_some(Self { row_size, stride, moves })
    }

    fn spread(&self, data: &[u8]) -> Vec<u8> {
        let mut bytes = vec![0; data.len() / self.row_size * self.stride];
        for (row, element) in data.chunks(self.row_size).zip(bytes.chunks_mut(self.stride)) {
            for (leaf, offset) in &self.moves {
                element[*offset..][..leaf.size].copy_from_slice(&row[leaf.range()]);
            }
        }
        bytes
    }
}

/// The leaves of one item after another, without end. There must be at least one.
fn repeat(leaves: &[Leaf], item_size: usize) -> impl Iterator<Item = Leaf> {
    (0..).flat_map(move |item| {
        leaves.iter().map(move |leaf| Leaf { offset: item * item_size + leaf.offset, ..*leaf })
    })
}

/// NumPy gives Python's numbers 64 bits, as in `np.array(0.5)`. For a uniform that has one such
/// number for each scalar, their values can only be meant.
fn convert(array: &Array, leaves: &[Leaf], binding: &BindingInfo) -> Result<Option<Vec<u8>>> {
    let count = array.data.len() / array.item_size() * leaves.len();
    if binding.space == Space::Storage || count != layout::count(&binding.layout) {
        return Ok(None);
    }
    let scalars = layout::offsets(&binding.layout, 0);
    let pairs: Vec<_> = repeat(leaves, array.item_size()).zip(scalars).collect();
    if !pairs.iter().any(|(leaf, (_, scalar))| leaf.size == 8 && !leaf.fits(*scalar)) {
        return Ok(None);
    }
    let mut bytes = vec![0; binding.fixed_size as usize];
    for (leaf, (offset, scalar)) in pairs {
        let Some(value) = leaf.value(&array.data) else { return Ok(None) };
        value.store(scalar, &mut bytes[offset..])?;
    }
    Ok(Some(bytes))
}

/// Fields are taken in order, which would mix up those that name the members in another.
fn check_order(dtype: &DType, element: &Layout) -> Result<()> {
    let (DType::Record(fields), Layout::Struct { members, .. }) = (dtype, element) else {
        return Ok(());
    };
    let positions: HashMap<_, _> = members.iter().map(|it| &it.name).zip(0..).collect();
    let named: Vec<_> = fields.iter().filter_map(|it| positions.get_key_value(&it.name)).collect();
    match named.windows(2).find(|pair| pair[0].1 > pair[1].1) {
        Some([(first, _), (second, _)]) => {
            bail!("its field `{first}` comes before `{second}`, and in the shader after it")
        }
        _ => Ok(()),
    }
}

fn check_record(array: &Array, leaves: &[Leaf], layout: &Layout) -> Result<()> {
    for leaf in leaves {
        if let Some(scalar) = layout::scalar_at(layout, leaf.offset).filter(|it| !leaf.fits(*it)) {
            let (offset, scalar) = (leaf.offset, scalar.name());
            bail!("its records have {leaf} at byte {offset}, where the shader has {scalar}");
        }
    }
    if let Layout::Array { element, stride, .. } = layout
        && matches!(**element, Layout::Struct { .. })
    {
        let size = array.item_size();
        let is_whole = size.is_multiple_of(*stride as usize);
        ensure!(is_whole, "its records have {size} bytes, and the shader's elements {stride}");
    }
    Ok(())
}

fn check_plain(array: &Array, leaf: &Leaf, binding: &BindingInfo) -> Result<()> {
    let only = layout::only_scalar(&binding.layout);
    // A pair of words is how portable WGSL holds 64 bits, but a row of two is a pair already.
    let is_pair = matches!(binding.layout, Layout::Array { stride: 8, .. })
        && matches!(only, Some(Scalar::U32 | Scalar::I32))
        && (leaf.size == 8 && leaf.kind != Kind::Float && array.shape.last() != Some(&2));
    if !is_pair && !binding.layout.scalars().any(|scalar| leaf.fits(scalar)) {
        let fix = match only {
            Some(scalar) => {
                format!("astype(np.{})", dtype::name(Kind::of(scalar), scalar.size() as usize))
            }
            None => "a structured dtype".to_owned(),
        };
        bail!("it holds {leaf}; convert it with {fix}, or pass its bits with view(np.uint8)");
    }
    if let Some(scalar) = only.filter(|scalar| scalar.size() as usize == leaf.size)
        && (Kind::of(scalar) == Kind::Float) != (leaf.kind == Kind::Float)
    {
        output::complain(format_args!(
            "warning: argument `{}` holds {leaf}, whose bits the shader takes as {}",
            binding.name,
            scalar.name()
        ));
    }
    Ok(())
}
