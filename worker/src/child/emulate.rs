//! The emulator's child.

pub(super) fn serve(_channel: warpdiff_sandbox::Channel) -> std::io::Result<()> {
    Err(std::io::Error::other("this build has no emulator"))
}
