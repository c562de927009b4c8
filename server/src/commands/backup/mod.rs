//! `onceward backup` and `onceward restore`, which run PostgreSQL's own programs.

mod programs;
pub mod restore;

use std::{
    fs::File,
    io,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

use self::programs::Programs;
use super::output;
use crate::database::{Database, DatabaseArgs};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  onceward backup shop-$(date +%F).dump")]
pub struct Args {
    /// The file to write, which only you can read
    file: PathBuf,

    /// Replace the file if it exists
    #[arg(long, env = "ONCEWARD_BACKUP_OVERWRITE")]
    overwrite: bool,

    #[command(flatten)]
    database: DatabaseArgs,
}

pub async fn run(Args { file, overwrite, database }: Args) -> anyhow::Result<()> {
    let (name, path) = (file.display(), path::absolute(&file)?);
    ensure!(!path.exists() || path.is_file(), "{name} is not a file; name the file to write");
    ensure!(overwrite || !path.exists(), "{name} exists; --overwrite replaces it");
    let database = database.open().await?;
    let programs = Programs::find(&database, database.connect_any_release().await?).await?;

    // It has mode 0600, and gets its name only when it is whole.
    let cannot_write = || format!("cannot write {name}");
    let dir = path.parent().with_context(cannot_write)?;
    let draft = NamedTempFile::with_prefix_in(".backup-", dir).with_context(cannot_write)?;
    let mut dump = programs.command("pg_dump");
    dump.args(["--format=custom", "--no-password"]).args(schema_flags(&database));
    programs::run(dump.arg("--file").arg(draft.path()))?;
    publish(draft, dir, &path, overwrite).with_context(cannot_write)?;
    Ok(output::print(format!("Wrote {name}"))?)
}

fn publish(draft: NamedTempFile, dir: &Path, path: &Path, overwrite: bool) -> io::Result<()> {
    draft.as_file().sync_all()?;
    match overwrite {
        true => draft.persist(path)?,
        false => draft.persist_noclobber(path)?,
    };
    File::open(dir)?.sync_all()
}

/// Whatever else the database has is neither read nor changed.
fn schema_flags(database: &Database) -> [String; 3] {
    database.site.schemas().map(|schema| format!("--schema={schema}"))
}
