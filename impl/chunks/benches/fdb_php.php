<?php

// For each line "atomic|swap|get KEY LENGTH", makes that call with fdb-php and prints the seconds it took.

declare(strict_types=1);

use CrazyGoat\FoundationDB\FoundationDB;
use CrazyGoat\FoundationDB\ReadTransaction;

require $argv[1];
FoundationDB::apiVersion(730);
$database = FoundationDB::open($argv[2]);

while ($words = fscanf(STDIN, '%s %s %d')) {
    [$call, $key, $length] = $words;
    $value = $call === 'get' ? null : str_repeat('v', $length);
    $start = hrtime(true);
    if ($call === 'get') {
        $value = $database->readTransact(fn (ReadTransaction $reader): ?string => $reader->getValueChunked($key));
    } else {
        $database->setValueChunked($key, $value, atomic: $call === 'atomic');
    }
    echo strlen($value) === $length ? (hrtime(true) - $start) / 1e9 : 'wrong length', "\n";
}
