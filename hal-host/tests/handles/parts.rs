//! Buffers that are used in many parts, and beside many guards.

use hal_core::ErrorKind::Busy;
use hal_core::{Error, Grid, ModuleSource, Result, Signature};
use hal_host::Kernels;

use crate::refused;

const ROWS: usize = 300;

#[test]
fn a_failed_row_fails_only_the_reads_that_cover_it() -> Result<()> {
    const BAD: usize = 200;
    let device = hal_host::open()?;
    let append = Signature::new("append").write::<u32>("row").value::<u32>("index");
    let kernels = Kernels::new().with("append", |mut call| {
        let (row, index) = (call.output::<u32>()?, call.value::<u32>()?);
        row.fill(index);
        if index as usize == BAD { Err(Error::invalid("a bad row")) } else { Ok(()) }
    });
    let append = device.load(&ModuleSource::new("m", [append]).code(kernels))?.kernel("append")?;
    let (writer, reader) = (device.stream()?, device.stream()?);
    let (cache, seen) = (device.alloc_pinned::<u32>(ROWS)?, reader.zeros::<u32>(ROWS)?);
    for at in 0..=BAD {
        reader.copy(&cache.slice(..at)?, &seen.slice(..at)?)?;
        writer.launch(&append, Grid::items(1), (cache.slice(at..=at)?, at as u32))?;
    }
    let good: Vec<_> = (0..BAD as u32).collect();
    assert_eq!(reader.download(&seen.slice(..BAD)?)?, good);
    assert_eq!(*cache.slice(..BAD)?.read()?, good);
    cache.slice(BAD + 1..)?.write()?.fill(0);
    for covering in [cache.clone(), cache.slice(..=BAD)?, cache.slice(BAD..)?] {
        assert!(covering.write().unwrap_err().message().contains("a bad row"));
        assert!(device.stream()?.download(&covering).unwrap_err().message().contains("a bad row"));
    }
    cache.slice(BAD..=BAD)?.copy_from_slice(&[0])?;
    assert_eq!(reader.download(&cache)?[..BAD], good);
    Ok(())
}

#[test]
fn each_of_many_guards_excludes_only_its_own_bytes() -> Result<()> {
    let device = hal_host::open()?;
    let (stream, buffer) = (device.stream()?, device.alloc_pinned::<u32>(2 * ROWS)?);
    let element = |at: usize| buffer.slice(at..=at).unwrap();
    let guards = (0..ROWS).map(|at| element(2 * at).write()).collect::<Result<Vec<_>>>()?;
    for (at, guard) in guards.into_iter().enumerate() {
        stream.fill(&element(2 * at + 1), 1)?;
        refused(Busy, stream.fill(&buffer.slice(..=2 * at)?, 1));
        drop(guard);
        stream.fill(&element(2 * at), 1)?;
    }
    assert_eq!(*buffer.read()?, [1; 2 * ROWS]);
    Ok(())
}
