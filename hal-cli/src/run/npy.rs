//! NumPy's `.npy` files.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use npyz::{DType, DTypeError, NpyHeader, Order, TypeWrite, WriteOptions, WriterBuilder};

use super::dtype::{self, Leaf};

/// An array whose data is little-endian and in C order, whatever its file and its dtype say.
pub(super) struct Array {
    pub(super) dtype: DType,
    pub(super) shape: Vec<u64>,
    pub(super) data: Vec<u8>,
}

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

pub(super) fn is_npy(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().to_ascii_lowercase().ends_with(b".npy")
}

impl Array {
    pub(super) fn parse(mut file: Vec<u8>) -> Result<Self> {
        let mut rest = file.as_slice();
        let header =
            NpyHeader::from_reader(&mut rest).context("it is no NumPy array of numbers")?;
        let (dtype, shape, found) = (header.dtype(), header.shape().to_vec(), rest.len());
        let item_size = dtype.num_bytes().filter(|size| *size > 0).context("its dtype is empty")?;
        let expected = shape.iter().try_fold(item_size as u64, |size, it| size.checked_mul(*it));
        let expected = expected.with_context(|| format!("its shape {shape:?} is too large"))?;
        ensure!(
            expected == found as u64,
            "its header announces {expected} bytes of data, and {found} follow"
        );
        file.drain(..file.len() - found);
        let mut array = Self { dtype, shape, data: file };
        if header.order() == Order::Fortran {
            array.data = array.data_in_c_order(header.strides());
        }
        array.swap_big_endian()?;
        Ok(array)
    }

    pub(super) fn into_file(mut self) -> Result<Vec<u8>> {
        // npyz cannot write a header of more than 64 KiB.
        ensure!(self.dtype.descr().len() < 60_000, "its dtype has too many fields for a .npy file");
        self.swap_big_endian()?;
        let mut file = Vec::new();
        let options = WriteOptions::new().dtype(self.dtype.clone()).shape(&self.shape);
        let mut writer = options.writer(&mut file).begin_nd()?;
        writer.extend(self.data.chunks_exact(self.item_size()).map(Item))?;
        writer.finish()?;
        Ok(file)
    }

    pub(super) fn item_size(&self) -> usize {
        self.dtype.num_bytes().unwrap_or(usize::MAX)
    }

    /// The numbers in one item.
    pub(super) fn leaves(&self) -> Result<Vec<Leaf>> {
        // Without data, nothing bounds the size that a dtype may claim.
        let is_unbounded = self.data.is_empty() && !matches!(self.dtype, DType::Plain(_));
        if is_unbounded { Ok(Vec::new()) } else { dtype::leaves(&self.dtype) }
    }

    fn data_in_c_order(&self, strides: &[u64]) -> Vec<u8> {
        let (size, mut data) = (self.item_size(), Vec::with_capacity(self.data.len()));
        for index in 0..(self.data.len() / size) as u64 {
            let (mut rest, mut position) = (index, 0);
            for (length, stride) in self.shape.iter().zip(strides).rev() {
                position += rest % length * stride;
                rest /= length;
            }
            data.extend_from_slice(&self.data[position as usize * size..][..size]);
        }
        data
    }

    fn swap_big_endian(&mut self) -> Result<()> {
        let size = self.item_size();
        for leaf in self.leaves()?.iter().filter(|leaf| leaf.is_big_endian) {
            self.data.chunks_exact_mut(size).for_each(|item| item[leaf.range()].reverse());
        }
        Ok(())
    }
}

/// The bytes of one item, which lets npyz write a dtype that is known only at run time.
struct Item<'a>(&'a [u8]);

impl npyz::Serialize for Item<'_> {
    type TypeWriter = Self;

    fn writer(_: &DType) -> Result<Self, DTypeError> {
        Ok(Self(&[]))
    }
}

impl TypeWrite for Item<'_> {
    type Value = Self;

    fn write_one<W: Write>(&self, mut writer: W, item: &Self) -> io::Result<()> {
        writer.write_all(item.0)
    }
}
