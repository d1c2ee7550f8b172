<?php

// Puts an installed fdb-php under `lockstep chunks`:
//
//     lockstep chunks --fdb fdb.cluster -- php ci/adapters/fdb-php.php vendor/autoload.php
//
// The cluster file comes in FDB_CLUSTER_FILE, which fdb-php reads.

declare(strict_types=1);

use CrazyGoat\FoundationDB\{ChunkedValueCorruptedException, ChunkedValueTooLargeException};
use CrazyGoat\FoundationDB\{Database, FoundationDB, KeyValue, ReadTransaction, Transaction};

function bytes(string $word): string
{
    return $word === '-' ? '' : hex2bin($word);
}

function word(string $bytes): string
{
    return $bytes === '' ? '-' : bin2hex($bytes);
}

/** Commits whatever the write has queued, even if it then throws. */
function setInTransaction(Database $database, string $key, string $value, int $chunkSize): void
{
    $refusal = $database->transact(function (Transaction $transaction) use ($key, $value, $chunkSize): ?Exception {
        try {
            $transaction->setValueChunked($key, $value, $chunkSize);
            return null;
        } catch (InvalidArgumentException | ChunkedValueTooLargeException $refusal) {
            return $refusal;
        }
    });
    if ($refusal !== null) {
        throw $refusal;
    }
}

function answer(Database $database, string $call, string ...$words): string
{
    [$via, $chunkSize] = $call === 'set' ? array_splice($words, 0, 2) : [null, null];
    [$key, $second, $third] = [...array_map('bytes', $words), null, null];
    $read = function (ReadTransaction $reader) use ($key): string {
        $value = $reader->getValueChunked($key);
        return $value === null ? 'missing' : 'value ' . word($value);
    };
    $row = fn (KeyValue $row): string => ' ' . word($row->key) . ' ' . word($row->value);
    $calls = [
        'atomic' => fn () => $database->setValueChunked($key, $second, (int) $chunkSize, true),
        'swap' => fn () => $database->setValueChunked($key, $second, (int) $chunkSize, false),
        'transaction' => fn () => setInTransaction($database, $key, $second, (int) $chunkSize),
        'set-both' => fn () => $database->transact(function (Transaction $transaction) use ($key, $second, $third): void {
            $transaction->setValueChunked($key, $third);
            $transaction->setValueChunked($second, $third);
        }),
        'get' => fn (): string => $database->transact($read),
        'snapshot' => fn (): string => $database->readTransact($read),
        'delete' => fn () => $database->deleteValueChunked($key),
        'put' => fn () => $database->set($key, $second),
        'clear' => fn () => $database->clearRange($key, $second),
        'rows' => fn (): string => 'rows' . implode(array_map($row, $database->getRangeAll($key, $second))),
    ];
    return $calls[$via ?? $call]() ?? 'ok';
}

ini_set('display_errors', 'stderr');
ini_set('memory_limit', '-1');
if (!isset($argv[1])) {
    throw new InvalidArgumentException('usage: php fdb-php.php AUTOLOADER');
}
require $argv[1];
FoundationDB::apiVersion(730);
$database = FoundationDB::open();

echo "lockstep-chunks 1 set-both\n";
while (($line = fgets(STDIN)) !== false) {
    try {
        echo answer($database, ...explode(' ', rtrim($line))), "\n";
    } catch (ChunkedValueTooLargeException $error) {
        echo "too-large $error->valueSize $error->maxSize\n";
    } catch (Exception $error) {
        $kind = $error instanceof InvalidArgumentException ? 'invalid' : 'error';
        $kind = $error instanceof ChunkedValueCorruptedException ? 'corrupted' : $kind;
        // A message may quote a binary key.
        echo $kind, ' ', addcslashes($error->getMessage(), "\0..\37\177..\377"), "\n";
    }
}
