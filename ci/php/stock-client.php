<?php

declare(strict_types=1);

/**
 * The unmodified client of whichever original `$autoloader` provides.
 *
 * @param list<string> $addresses
 */
function stockClient(string $autoloader, array $addresses): object
{
    require $autoloader;
    $classes = array_filter(['localzet\Storage\Client', 'GlobalData\Client'], 'class_exists');
    if (!$class = reset($classes)) {
        throw new RuntimeException("$autoloader provides neither client");
    }
    // A client that can load its framework's timer starts one, and that throws outside a server.
    array_map('spl_autoload_unregister', spl_autoload_functions());
    return new $class($addresses);
}
