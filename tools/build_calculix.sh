#!/bin/sh
# Build Debian's CalculiX in the folder $1, as the library ccx.a, which lacks only a UMAT.
# It needs: apt-get install dpkg-dev gfortran libspooles-dev libarpack2-dev liblapack-dev
set -eu
mkdir -p "$1/lists/partial" "$1/sources"
cd "$1"
export PATH=/usr/bin:/bin

# Ask the system's own mirrors for source packages, and leave its settings as they are.
for file in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
    if grep -qsw main "$file"; then
        sed 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$file" > "sources/$(basename "$file")"
    fi
done
own="-qq -o Dir::Etc::sourcelist=- -o Dir::Etc::sourceparts=$PWD/sources -o Dir::State::lists=$PWD/lists"
apt-get $own update || true  # a third party's mirror may have no sources
apt-get $own source calculix-ccx

cd calculix-ccx-*/ccx_*/src
main=$(basename ccx_[0-9]*.c .c)
sed -i "/^ *write(\*,\*) 'umat_abaqusnl '/d" umat_abaqusnl.f  # it would print a line for each call
make -s -j "$(nproc)" "$main.o" "$main.a" FFLAGS="-O2 -w -fallow-argument-mismatch" \
    CFLAGS="-O2 -w -I/usr/include/spooles -DARCH=Linux -DSPOOLES -DARPACK -DMATRIXSTORAGE" > /dev/null
ar d "$main.a" umat.o
ar r "$main.a" "$main.o"
cp "$main.a" ../../../ccx.a
