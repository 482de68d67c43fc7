//! Reading what macOS's `KERN_PROCARGS2` gives.

/// Strings start at a multiple of this, counted from the program's path.
const ALIGNMENT: usize = 8;

/// A process's arguments, each of which ends with a NUL. `start` holds their number, the program's path with padding,
/// the arguments, and then the environment.
///
/// The environment may hold secrets. So the padding is counted and not skipped, or an empty first argument would pass for
/// padding, and a variable for the last argument.
pub fn arguments(start: &[u8]) -> Option<&[u8]> {
    let (count, strings) = start.split_first_chunk()?;
    let path_bytes = strings.iter().position(|&byte| byte == 0)? + 1;
    let strings = strings.get(path_bytes.next_multiple_of(ALIGNMENT)..)?;
    let each = strings.split_inclusive(|&byte| byte == 0).take(u32::from_ne_bytes(*count) as usize);
    strings.get(..each.map(<[u8]>::len).sum()).filter(|line| line.iter().any(|&byte| byte != 0))
}
