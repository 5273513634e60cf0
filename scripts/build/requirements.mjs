import { spawnSync } from 'node:child_process';
import { isOnPath, StepError } from '../lib/run.mjs';

/** What the native build needs, each with the Debian package that brings it. */
const PROGRAMS = { 'c++': 'g++', cmake: 'cmake', ninja: 'ninja-build', 'pkg-config': 'pkg-config' };
/** By the names that pkg-config knows. */
const LIBRARIES = {
  'grpc++': 'libgrpc++-dev',
  protobuf: 'libprotobuf-dev',
  libzstd: 'libzstd-dev',
  liblz4: 'liblz4-dev',
  snappy: 'libsnappy-dev',
  libxxhash: 'libxxhash-dev',
  sqlite3: 'libsqlite3-dev',
  openssl: 'libssl-dev',
  libcares: 'libc-ares-dev',
  re2: 'libre2-dev',
  zlib: 'zlib1g-dev',
  libjpeg: 'libjpeg-dev',
  libpng: 'libpng-dev',
  libwebpdemux: 'libwebp-dev',
  libgif: 'libgif-dev',
  simdjson: 'libsimdjson-dev',
};

export const BUILD_PACKAGES = Object.values({ ...PROGRAMS, ...LIBRARIES });

const hasProgram = (name) => (name === 'c++' && Boolean(process.env.CXX)) || isOnPath(name);
const hasLibrary = (name) => spawnSync('pkg-config', ['--exists', name]).status === 0;

/** Only checks, however things were installed: `npm install` has no business changing the system. */
export function requireBuildTools() {
  const programs = Object.keys(PROGRAMS).filter((name) => !hasProgram(name));
  const libraries = Object.keys(LIBRARIES).filter((name) => !hasLibrary(name));
  if (programs.length + libraries.length === 0) return;
  const librariesAre = programs.includes('pkg-config') ? 'Libraries, which only pkg-config can find' : 'Libraries';
  const packages = [...programs.map((name) => PROGRAMS[name]), ...libraries.map((name) => LIBRARIES[name])];
  const lines = [
    'building the native core from source needs things that are missing.',
    programs.length > 0 && `  Programs: ${programs.join(', ')}`,
    libraries.length > 0 && `  ${librariesAre}: ${libraries.join(', ')}`,
    'On Debian or Ubuntu, install them with:',
    `  sudo apt-get install ${packages.join(' ')}`,
  ];
  throw new StepError(lines.filter(Boolean).join('\n'));
}
